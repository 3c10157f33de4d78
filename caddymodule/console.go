package caddymodule

import (
	"cmp"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/internal/console"
	"github.com/hookguard/hookguard/internal/engine"
)

func init() {
	caddy.RegisterModule(new(Console))
	registerDirective("hookguard_console", parseConsole)
}

// Console is the web console. Caddy's own authentication must stand in front of it.
type Console struct {
	// Who is signed in. While it is empty the answer is 403. Default: {http.auth.user.id}.
	User string `json:"user,omitempty"`

	app *App
}

// CaddyModule implements caddy.Module.
func (*Console) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.hookguard_console", New: func() caddy.Module { return new(Console) }}
}

func parseConsole(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h := new(Console)
	p := parser{Dispenser: helper.Dispenser, check: func() error { return nil }}
	p.Next()
	return h, p.block(map[string]option{"user": p.text(&h.User)})
}

// Provision implements caddy.Provisioner.
func (h *Console) Provision(ctx caddy.Context) (err error) {
	h.app, err = appOf(ctx)
	return err
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Console) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	replacer := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	user := replacer.ReplaceAll(cmp.Or(h.User, "{http.auth.user.id}"), "")
	return h.app.withEngine(func(e *engine.Engine) { console.Serve(e, w, r, user) })
}

var (
	_ caddy.Provisioner           = (*Console)(nil)
	_ caddyhttp.MiddlewareHandler = (*Console)(nil)
)
