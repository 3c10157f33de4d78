// Package hookguard adds hookguard to a Caddy build:
//
//	xcaddy build --with github.com/hookguard/hookguard
package hookguard

import _ "github.com/hookguard/hookguard/caddymodule" // registers the modules
