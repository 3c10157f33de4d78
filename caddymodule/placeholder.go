package caddymodule

import (
	"fmt"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// places maps a value with a placeholder to its Caddyfile line. Placeholders are
// resolved from the JSON, which has no lines, but `caddy validate` and `caddy
// run` adapt and load in one process.
var places sync.Map

func hasPlaceholder(value string) bool { return strings.Contains(value, "{") }

func notePlace(d *caddyfile.Dispenser) {
	if hasPlaceholder(d.Val()) {
		places.Store(d.Val(), fmt.Sprintf("%s:%d", d.File(), d.Line()))
	}
}

// placed adds the line of a configured value to its error, where that is known.
func placed(value string, err error) error {
	if place, ok := places.Load(value); ok && err != nil {
		return fmt.Errorf("%w, at %s", err, place)
	}
	return err
}

// resolve fills in {env.*} and {file.*}. Its errors name no part of the value
// but a placeholder, since the rest may be a secret.
func resolve(option, value string) (string, error) {
	resolved, err := caddy.NewReplacer().ReplaceOrErr(value, true, true)
	switch {
	case err != nil:
		return "", placed(value, fmt.Errorf("%s: %w: set it in the environment that Caddy runs in, or check that the file exists and is not empty", option, err))
	case strings.TrimSpace(resolved) == "":
		return "", fmt.Errorf("%s is empty: give it a value", option)
	}
	return resolved, nil
}

// resolveGiven is resolve for an option that may be absent.
func resolveGiven(into *string, option, value string) (err error) {
	if value != "" {
		*into, err = resolve(option, value)
	}
	return err
}
