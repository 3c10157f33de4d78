// Command caddy is standard Caddy with hookguard built in.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/hookguard/hookguard"
)

func main() {
	caddycmd.Main()
}
