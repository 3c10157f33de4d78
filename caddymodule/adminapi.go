package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/admin"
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
	loaded, _ := caddy.ActiveContext().AppIfConfigured(appName)
	app, ok := loaded.(*App)
	if !ok {
		problem.Write(w, http.StatusNotFound, "the running configuration does not use hookguard")
		return nil
	}
	engine, err := app.acquire()
	if err != nil {
		return caddy.APIError{HTTPStatus: http.StatusServiceUnavailable, Err: err}
	}
	defer app.release()
	http.StripPrefix(adminPrefix, admin.New(engine)).ServeHTTP(w, r)
	return nil
}

var _ caddy.AdminRouter = adminAPI{}
