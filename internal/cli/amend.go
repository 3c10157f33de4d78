package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
)

// amendFlags are an amendment as the command line gives it.
type amendFlags struct {
	headers, removed []string
	path, bodyFile   string
	fromTop          bool
}

func amendCommand(target Target) *cobra.Command {
	var (
		bulk  admin.Bulk
		given amendFlags
	)
	cmd := &cobra.Command{
		Use:   "amend [<id>...]",
		Short: "Changes the stored requests of dead, held or pending events, by id or by filter",
		Example: "  caddy hookguard amend --route n8n --path /webhook/old --new-path /webhook/new --header @secret-header.txt\n" +
			"  caddy hookguard show <id> --body > body.json; vi body.json; caddy hookguard amend <id> --body body.json",
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, ids []string) error {
			if bulk.Path != "" && len(ids) > 0 {
				return errors.New("--path is a filter, and goes without ids: to change the path, write --new-path")
			}
			if given.bodyFile != "" && len(ids) != 1 {
				return errors.New("--body goes with one id")
			}
			changes, err := given.read(cmd)
			if err == nil {
				err = checkSelection(cmd, bulk, ids)
			}
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), admin.StartsOver)
			if len(ids) > 0 {
				return eachID(ids, func(id string) error { return amendOne(cmd, api, id, bulk, changes) })
			}
			endpoint := "/events/amend"
			if bulk.Path != "" {
				endpoint += "?" + url.Values{"path": {bulk.Path}}.Encode()
			}
			return decideAll(cmd, event.Amend, bulk, func(b admin.Bulk) (admin.BulkResult, error) {
				return call[admin.BulkResult](api, http.MethodPost, endpoint, admin.AmendAll{Bulk: b, Changes: changes})
			})
		}),
	}
	decisionFlags(cmd, &bulk)
	flags := cmd.Flags()
	flags.StringArrayVar(&given.headers, "header", nil, "Set this header, as 'Name: value', or with @<file> those on that file's lines")
	flags.StringArrayVar(&given.removed, "remove-header", nil, "Remove the header of this name")
	flags.StringVar(&given.path, "new-path", "", "Send them to this path")
	flags.StringVar(&given.bodyFile, "body", "", "Replace the body with this file, or with - with the standard input")
	flags.BoolVar(&given.fromTop, "from-top", false, "Also amend events whose workflows have begun, and would be resumed")
	flags.BoolVar(&bulk.Force, "force", false, "Also amend pending events whose last attempts may still be running")
	onlyOnce(cmd, "new-path", "body")
	return cmd
}

func (f amendFlags) read(cmd *cobra.Command) (c admin.Changes, err error) {
	var lines []string
	for _, header := range f.headers {
		name, inFile := strings.CutPrefix(header, "@")
		if !inFile {
			lines = append(lines, header)
			continue
		}
		text, err := os.ReadFile(name)
		if err != nil {
			return c, err
		}
		lines = append(lines, admin.Lines(string(text))...)
	}
	if c.SpareBegun = !f.fromTop; cmd.Flags().Changed("new-path") {
		c.Path = &f.path
	}
	if f.bodyFile == "-" {
		c.BodyBase64, err = io.ReadAll(cmd.InOrStdin())
	} else if f.bodyFile != "" {
		c.BodyBase64, err = os.ReadFile(f.bodyFile)
	}
	if err == nil && f.bodyFile != "" && len(c.BodyBase64) == 0 {
		err = errors.New("--body: the new body is empty")
	}
	if err == nil && len(lines)+len(f.removed) == 0 && c.Path == nil && c.BodyBase64 == nil {
		err = errors.New("nothing would change: give --header, --remove-header, --new-path or --body")
	}
	if err != nil {
		return c, err
	}
	return c, c.SetHeaders(lines, f.removed)
}

func amendOne(cmd *cobra.Command, api Transport, id string, bulk admin.Bulk, changes admin.Changes) error {
	path, request := "/events/"+url.PathEscape(id)+"/amend", admin.AmendOne{Remarks: bulk.Remarks, Changes: changes}
	if bulk.DryRun {
		result, err := call[admin.BulkResult](api, http.MethodPost, path+"?dry_run", request)
		if err != nil {
			return err
		}
		return showBulk(cmd, event.Amend, bulk, result)
	}
	ev, err := call[event.View](api, http.MethodPost, path, request)
	if err != nil {
		return err
	}
	return show(cmd, ev, func(w io.Writer) {
		if ev.Repeated {
			fmt.Fprintf(w, "%s is like that already, so nothing was done\n", ev.ID)
		} else {
			fmt.Fprintf(w, "%s amended, and is still %s\n", ev.ID, ev.State)
		}
		if ev.State == event.Dead {
			fmt.Fprintf(w, "To run it: caddy hookguard replay %s --version %s\n", ev.ID, ev.Version)
		}
	})
}
