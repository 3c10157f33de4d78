package caddymodule

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/cli"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "hookguard",
		Short: "Inspects and operates hookguard",
		CobraFunc: func(cmd *cobra.Command) {
			t := new(target)
			flags := cmd.PersistentFlags()
			flags.StringVar(&t.address, "address", "", "The admin endpoint's address, if not the default")
			flags.StringVarP(&t.config, "config", "c", "", "A configuration file, to take the admin address or the settings from")
			flags.StringVarP(&t.adapter, "adapter", "a", "", "The name of that file's adapter")
			cli.AddCommands(cmd, t)
			// Otherwise a mistyped command would print the help, and succeed.
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, cli.NoCommand
			cmd.FParseErrWhitelist.UnknownFlags = true
			withExitCode(cmd)
			for _, sub := range cmd.Commands() {
				withExitCode(sub)
			}
		},
	})
}

// withExitCode ends a failed command in plain words. Caddy's main would log its error as JSON.
func withExitCode(cmd *cobra.Command) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "Error:", err)
			os.Exit(cli.ExitCode(err))
		}
		return nil
	}
}

// target is the Caddy that a command is about.
type target struct{ address, config, adapter string }

// Running implements cli.Target.
func (t *target) Running() (cli.Transport, error) {
	address, err := caddycmd.DetermineAdminAPIAddress(t.address, nil, t.config, t.adapter)
	if err != nil {
		return nil, err
	}
	return func(method, path string, body io.Reader) (*http.Response, error) {
		response, err := caddycmd.AdminAPIRequest(address, method, adminPrefix+path, nil, body)
		// Caddy doesn't wrap this error, so only its words tell it from an answer.
		if err != nil && strings.HasPrefix(err.Error(), "performing request") {
			return nil, fmt.Errorf("%w at %s: start Caddy, or pass --address: %w", cli.ErrUnreachable, address, err)
		}
		return response, err
	}, nil
}

// DefaultFile implements cli.Target.
func (*target) DefaultFile() string { return defaultFile() }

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
