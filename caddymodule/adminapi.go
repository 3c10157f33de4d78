package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/problem"
)

const adminPrefix = "/hookguard"

func init() { caddy.RegisterModule(adminAPI{}) }

// adminAPI serves routes and events under /hookguard on Caddy's admin endpoint.
type adminAPI struct{}

func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.hookguard", New: func() caddy.Module { return new(adminAPI) }}
}

func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: adminPrefix + "/", Handler: caddy.AdminHandlerFunc(serveAdmin)}}
}

// serveAdmin finds the app anew each time, because a failed reload keeps its
// admin endpoint and drops its app.
func serveAdmin(w http.ResponseWriter, r *http.Request) error {
	active := caddy.ActiveContext()
	if active.Context == nil {
		// The admin endpoint opens before the first configuration runs, and closes after the last.
		problem.Write(w, http.StatusServiceUnavailable, "Caddy is starting or stopping: try again")
		return nil
	}
	loaded, _ := active.AppIfConfigured(appName)
	app, ok := loaded.(*App)
	if !ok {
		problem.Write(w, http.StatusNotFound, "the running configuration does not use hookguard")
		return nil
	}
	return app.withEngine(func(e *engine.Engine) { http.StripPrefix(adminPrefix, admin.New(&e.Desk)).ServeHTTP(w, r) })
}

var _ caddy.AdminRouter = adminAPI{}
