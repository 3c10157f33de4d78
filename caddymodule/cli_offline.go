package caddymodule

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/cli"
)

// offline reports whether a command is about a file's configuration, and needs no running Caddy.
func (t *target) offline() bool { return t.config != "" && t.address == "" }

// Probes implements cli.Target.
func (t *target) Probes() (cli.Transport, error) {
	if !t.offline() {
		return t.Running()
	}
	text, _, _, err := caddycmd.LoadConfig(t.config, t.adapter)
	if err != nil {
		return nil, err
	}
	var config struct {
		Apps struct {
			Hookguard App `json:"hookguard"`
		} `json:"apps"`
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	app := &config.Apps.Hookguard
	if err := app.configure(caddy.Log().Named(appName)); err != nil {
		return nil, err
	}
	return inProcess(admin.Probes(app.config)), nil
}

// Checked implements cli.Target.
func (t *target) Checked() (cli.Transport, error) {
	if !t.offline() {
		if t.config != "" {
			fmt.Fprintf(os.Stderr, "With --address this checks the running Caddy, and not %s.\n", t.config)
		}
		return t.Running()
	}
	app, err := t.provision()
	if err != nil {
		return nil, err
	}
	return inProcess(admin.Rehearsal(app.where, app.config)), nil
}

// provision loads a file's configuration as caddy validate does, and starts nothing.
func (t *target) provision() (*App, error) {
	text, _, _, err := caddycmd.LoadConfig(t.config, t.adapter)
	if err != nil {
		return nil, err
	}
	var config caddy.Config
	if err := caddy.StrictUnmarshalJSON(caddy.RemoveMetaFields(text), &config); err != nil {
		return nil, err
	}
	// The running Caddy's log files are not this command's.
	config.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{caddy.DefaultLoggerName: {BaseLog: caddy.BaseLog{Level: "FATAL"}}}}
	ctx, err := caddy.ProvisionContext(&config)
	if err != nil {
		return nil, err
	}
	app, err := ctx.AppIfConfigured(appName)
	if err != nil {
		return nil, fmt.Errorf("%s does not use hookguard", t.config)
	}
	return app.(*App), nil
}

func inProcess(api http.Handler) cli.Transport {
	return func(method, path string, body io.Reader) (*http.Response, error) {
		w := httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequest(method, path, body))
		return w.Result(), nil
	}
}
