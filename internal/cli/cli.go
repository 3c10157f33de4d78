// Package cli holds the subcommands of `caddy hookguard`, most of which are clients of the admin API.
package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/redact"
)

// Transport makes one request to the admin API. The path is relative to /hookguard.
type Transport func(method, path string, body io.Reader) (*http.Response, error)

// Target finds the Caddy that the command line names.
type Target interface {
	// Running reaches the whole API of a running Caddy.
	Running() (Transport, error)
	// Probes reaches at least the endpoints of admin.Probes.
	Probes() (Transport, error)
	// Checked reaches at least the doctor of a configuration, which need not be running.
	Checked() (Transport, error)
	// DefaultFile is the file store of a configuration that names no store.
	DefaultFile() string
}

// AddCommands adds the subcommands to parent.
func AddCommands(parent *cobra.Command, target Target) {
	parent.PersistentFlags().Bool("json", false, "Print JSON")
	parent.AddCommand(statusCommand(target), pauseCommand(target, event.Pause), pauseCommand(target, event.Resume), doctorCommand(target), reportCommand(target),
		eventsCommand(target), showCommand(target), exportCommand(target), errorsCommand(target), decisionsCommand(target),
		decideCommand(target, event.Replay), decideCommand(target, event.Discard), decideCommand(target, event.Approve), decideCommand(target, event.Erase),
		amendCommand(target), resendCommand(target), backupCommand(target), restoreCommand(target), compactCommand(target),
		sendCommand(), secretCommand(target), testAlertCommand(target), triageEvalCommand(target), salvageCommand(target))
}

// NoCommand runs in the place of the parent: it prints the help, or fails for a command that there is not.
func NoCommand(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return parent.Help()
	}
	if args[0] == "help" {
		if cmd, rest, err := parent.Find(args[1:]); err == nil && len(rest) == 0 {
			return cmd.Help()
		}
	}
	parent.SuggestionsMinimumDistance = 2
	advice := "see caddy hookguard --help"
	if similar := parent.SuggestionsFor(args[0]); len(similar) > 0 {
		advice = "did you mean " + strings.Join(similar, " or ") + "?"
	}
	return fmt.Errorf("%q is not a command: %s", args[0], advice)
}

// run adapts a command that needs the API.
func run(connect func() (Transport, error), command func(*cobra.Command, Transport, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, err := connect()
		if err != nil {
			return err
		}
		return command(cmd, api, args)
	}
}

// none is an absent request body.
type none struct{}

func call[Out, In any](api Transport, method, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return upload[Out](api, method, path, bytes.NewReader(body))
}

func upload[Out any](api Transport, method, path string, body io.Reader) (out Out, err error) {
	response, err := open(api, method, path, body)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	return out, json.NewDecoder(response.Body).Decode(&out)
}

// open returns a response that is no error, for the caller to close.
func open(api Transport, method, path string, body io.Reader) (*http.Response, error) {
	response, err := api(method, path, body)
	if err != nil {
		return nil, detail(err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, detail(fmt.Errorf("status %d: %s", response.StatusCode, text))
	}
	return response, nil
}

type answerError problem.Details

func (e answerError) Error() string { return redact.Line(e.Detail) }

var (
	// ErrUnreachable is for a Transport to wrap.
	ErrUnreachable = errors.New("can't reach Caddy's admin endpoint")
	errUnwell      = errors.New("something needs attention")
)

const exitUnreachable = 3

// ExitCode returns the code for a command's result.
func ExitCode(err error) int {
	answer, _ := errors.AsType[answerError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnwell):
		return 2
	case errors.Is(err, ErrUnreachable), answer.Status == http.StatusServiceUnavailable:
		return exitUnreachable
	case answer.Status == http.StatusNotFound:
		return 4
	case answer.Status == http.StatusConflict:
		return 5
	}
	return 1
}

// table writes rows in columns. A cell may hold a sender's text, which must not reach the terminal as it is.
func table(w io.Writer, rows [][]string) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(redact.Visible(strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(cell)), "-")
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
}

// detail reduces an error that quotes a problem document to what that says.
func detail(err error) error {
	var p problem.Details
	if _, document, found := strings.Cut(err.Error(), "{"); found && json.Unmarshal([]byte("{"+document), &p) == nil && p.Detail != "" {
		return answerError(p)
	}
	return err
}

// show prints value as JSON under --json, and otherwise has text print it.
func show[T any](cmd *cobra.Command, value T, text func(io.Writer)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
		text(cmd.OutOrStdout())
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
