package caddymodule

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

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
