package caddymodule

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/internal/access"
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
	// Who may see and do what. With any, a user who has none gets 403. Default: every user may do everything.
	Access []Access `json:"access,omitempty"`

	app   *App
	rules []access.Rule
}

// Access gives a user of the console some routes. A user's several add up.
type Access struct {
	// The name that Caddy's authentication gives. Required.
	User string `json:"user"`
	// "view" or "act". Required.
	May string `json:"may"`
	// With their branches. Default: all.
	Routes []string `json:"routes,omitempty"`
}

func (h *Console) check() error {
	for _, a := range h.Access {
		if a.User == "" || a.May != "view" && a.May != "act" {
			return errors.New("write access <user> view|act [<route>...]")
		}
		if err := checkRouteNames("access", a.Routes); err != nil {
			return err
		}
	}
	return nil
}

func (h *Console) parseAccess(p parser) error {
	var a Access
	p.Args(&a.User, &a.May)
	a.Routes = p.RemainingArgs()
	h.Access = append(h.Access, a)
	return nil
}

// CaddyModule implements caddy.Module.
func (*Console) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.hookguard_console", New: func() caddy.Module { return new(Console) }}
}

func parseConsole(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h := new(Console)
	p := parser{Dispenser: helper.Dispenser, check: h.check}
	p.Next()
	return h, p.block(map[string]option{"user": p.text(&h.User), "access": func() error { return h.parseAccess(p) }}, "access")
}

// Provision implements caddy.Provisioner.
func (h *Console) Provision(ctx caddy.Context) (err error) {
	if h.app, err = appOf(ctx); err != nil {
		return err
	}
	for _, a := range h.Access {
		h.rules = append(h.rules, access.Rule{User: a.User, Acts: a.May == "act", Routes: a.Routes})
	}
	h.app.config.Access = append(h.app.config.Access, h.rules...)
	return h.check()
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Console) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	replacer := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	user := replacer.ReplaceAll(cmp.Or(h.User, "{http.auth.user.id}"), "")
	return h.app.withEngine(func(e *engine.Engine) { console.Serve(e.DeskOf(user, h.rules), w, r, user) })
}

var (
	_ caddy.Provisioner           = (*Console)(nil)
	_ caddyhttp.MiddlewareHandler = (*Console)(nil)
)
