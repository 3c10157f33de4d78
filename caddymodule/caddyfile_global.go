package caddymodule

import (
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
)

func init() { httpcaddyfile.RegisterGlobalOption(appName, parseGlobal) }

func parseGlobal(d *caddyfile.Dispenser, earlier any) (any, error) {
	a := new(App)
	p := parser{Dispenser: d, check: a.check}
	p.Next()
	if earlier != nil {
		return nil, p.Err("the global hookguard block is given twice: merge the two")
	}
	err := p.block(map[string]option{
		"store":          func() error { return a.parseStore(p) },
		"spool_file":     p.text(&a.SpoolFile),
		"lease":          p.duration(&a.Lease),
		"triage":         func() error { return parseTriage(p, &a.Triage) },
		"alert":          func() error { return parseAlert(p, &a.Alerts) },
		"alert_interval": p.duration(&a.AlertInterval),
		"alert_when":     section(p, &a.AlertWhen, p.alertWhenOptions),
		"review":         section(p, &a.Review, p.reviewOptions, "fallback"),
		"console_url":    p.text(&a.ConsoleURL),
		"n8n":            func() error { return a.parseN8n(p) },
	}, "alert")
	if err != nil {
		return nil, err
	}
	return httpcaddyfile.App{Name: appName, Value: caddyconfig.JSON(a, nil)}, nil
}
