package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/user"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/search"
)

var actionHelp = map[event.Action]string{
	event.Replay:  "Gives dead letters fresh attempts",
	event.Discard: "Ends dead or held events without delivering them",
	event.Approve: "Lets held events be delivered",
	event.Erase:   "Removes events' content for good, and ends those that are not finished",
}

func decideCommand(target Target, action event.Action) *cobra.Command {
	var bulk admin.Bulk
	cmd := &cobra.Command{
		Use:     string(action) + " [<id>...]",
		Short:   actionHelp[action] + ", by id or by filter",
		Example: fmt.Sprintf("  caddy hookguard %s --route n8n --since 2h --dry-run", action),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, ids []string) error {
			if err := checkSelection(cmd, bulk, ids); err != nil {
				return err
			}
			if len(ids) > 0 {
				return eachID(ids, func(id string) error { return decideOne(cmd, api, action, id, bulk) })
			}
			return decideAll(cmd, action, bulk, func(b admin.Bulk) (admin.BulkResult, error) {
				return call[admin.BulkResult](api, http.MethodPost, "/events/"+string(action), b)
			})
		}),
	}
	decisionFlags(cmd, &bulk)
	if flags := cmd.Flags(); action == event.Replay {
		flags.BoolVar(&bulk.Force, "force", false, "Run a delivered event a second time, or by id one whose copy has run")
		flags.BoolVar(&bulk.FromTop, "from-top", false, "Run the whole workflow again, and resume nothing")
	}
	return cmd
}

func decisionFlags(cmd *cobra.Command, bulk *admin.Bulk) {
	filterFlags(cmd, &bulk.Filter)
	flags := cmd.Flags()
	flags.BoolVar(&bulk.All, "all", false, "Every event that the action applies to")
	bulk.AsOf = search.Now()
	flags.Var((*localTime)(&bulk.AsOf), "as-of", "Leave alone what arrived, died or was decided after this time")
	flags.Lookup("as-of").DefValue = "now"
	flags.BoolVar(&bulk.DryRun, "dry-run", false, "Only count, or say what a replay would do")
	flags.StringVar(&bulk.Version, "version", "", "Act only on this version of the event, as show or an alert gives it, and only once")
	remarkFlags(cmd, &bulk.Who, &bulk.Note)
	flags.StringVar((*string)(&bulk.Category), "category", "", "What the failure really was: TRANSIENT, LOGIC or UNKNOWN")
}

func remarkFlags(cmd *cobra.Command, who, note *string) {
	if current, err := user.Current(); err == nil {
		*who = current.Username
	}
	cmd.Flags().StringVar(who, "who", *who, "Who decided")
	cmd.Flags().StringVar(note, "note", "", "Why")
}

// checkSelection wants ids or a filter.
func checkSelection(cmd *cobra.Command, bulk admin.Bulk, ids []string) error {
	if err := checkNotEmpty(cmd, slices.AppendSeq([]string{"version"}, maps.Keys(bulk.Fields()))...); err != nil {
		return err
	}
	switch filtered := bulk.All || bulk.Filter != (search.Filter{}); {
	case bulk.Version != "" && len(ids) != 1:
		return errors.New("--version goes with one id")
	case filtered == (len(ids) > 0):
		return errors.New("give either ids, or a filter such as --route, or --all")
	}
	return nil
}

func decideOne(cmd *cobra.Command, api Transport, action event.Action, id string, bulk admin.Bulk) error {
	path := "/events/" + url.PathEscape(id) + "/" + string(action)
	if bulk.DryRun && action != event.Replay {
		// An earlier release would ignore dry_run, and act. It knows no version.
		ev, err := getEvent(api, id)
		if err != nil || ev.Version == "" {
			return cmp.Or(err, errors.New("the running Caddy is too old for a dry run by id"))
		}
		result, err := call[admin.BulkResult](api, http.MethodPost, path+"?dry_run", bulk.Remarks)
		if err != nil {
			return err
		}
		return showBulk(cmd, action, bulk, result)
	}
	if action == event.Replay || action == event.Approve {
		ev, err := getEvent(api, id)
		if err != nil {
			return err
		}
		says, goesAhead := describeReplay(ev, bulk.Remarks)
		if ev.Warning != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), ev.Warning)
		}
		if !ev.BodyGone {
			bulk.Version = cmp.Or(bulk.Version, ev.Version) // so that what is said here is what is done
		}
		if bulk.DryRun {
			return show(cmd, ev, func(w io.Writer) { fmt.Fprintf(w, "%s: %s\n", ev.ID, says) })
		}
		// A refusal says why by itself.
		if goesAhead && action == event.Replay && bulk.Version == ev.Version {
			fmt.Fprintln(cmd.ErrOrStderr(), says)
		}
	}
	ev, err := call[event.View](api, http.MethodPost, path, bulk.Remarks)
	if err != nil {
		return err
	}
	return show(cmd, ev, func(w io.Writer) {
		if ev.Repeated {
			fmt.Fprintf(w, "%s was %s already, so nothing more was done\n", ev.ID, action.Done())
		} else if ev.State == event.Held {
			fmt.Fprintln(w, ev.ID, action.Done()+", and now waits for approval")
		} else {
			fmt.Fprintln(w, ev.ID, action.Done())
		}
	})
}

func describeReplay(ev event.View, asked admin.Remarks) (says string, goesAhead bool) {
	if ev.Replay == nil {
		return "It can't be replayed.", false
	}
	says = redact.Line(ev.Replay.Says)
	switch {
	case asked.FromTop && ev.Route == n8nrun.ReportRoute:
		return "An error report can't be replayed from the top.", false
	case asked.FromTop:
		says = "A replay starts from the top, as asked."
	case ev.Replay.NeedsFromTop:
		return says + " That takes --from-top.", false
	}
	if (ev.State == event.Delivered || ev.Superseded) && !asked.Force {
		return says + " As it has run already, that takes --force.", false
	}
	return says, true
}

// decideAll goes a page at a time, to show its progress.
func decideAll(cmd *cobra.Command, action event.Action, bulk admin.Bulk, ask func(admin.Bulk) (admin.BulkResult, error)) error {
	total := admin.BulkResult{DryRun: bulk.DryRun, Skipped: map[string]int{}}
	for bulk.Limit = search.MaxLimit; ; {
		part, err := ask(bulk)
		if err != nil && total.Matched > 0 {
			return fmt.Errorf("%w; to do only the rest, repeat the command with --as-of %s", err, bulk.AsOf)
		}
		if err != nil {
			return err
		}
		total.Add(part)
		bulk.Cursor = part.Next
		if part.Next == "" {
			break
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%d %s so far\n", total.Done, verb(action, bulk))
	}
	return showBulk(cmd, action, bulk, total)
}

func verb(action event.Action, bulk admin.Bulk) string {
	if bulk.DryRun {
		return "would be " + action.Done()
	}
	return action.Done()
}

func showBulk(cmd *cobra.Command, action event.Action, bulk admin.Bulk, total admin.BulkResult) error {
	err := show(cmd, total, func(w io.Writer) {
		fmt.Fprintf(w, "%d of %d %s\n", total.Done, total.Matched, verb(action, bulk))
		for _, line := range append(total.DescribeStarts(), total.Warnings()...) {
			fmt.Fprintln(w, line)
		}
		for reason, n := range total.Skipped {
			fmt.Fprintf(w, "%d skipped: %s\n", n, reason)
		}
		if action == event.Erase && bulk.Text != "" {
			fmt.Fprintln(w, admin.EraseLimits)
		}
		if len(total.Sample) > 0 {
			fmt.Fprintf(w, "\nThe newest %d of them:\n", len(total.Sample))
			table(w, eventRows(total.Sample))
		}
		if action == event.Amend && !bulk.DryRun && total.Done > 0 {
			fmt.Fprintln(w, "Dead letters stay dead until they are replayed.")
		}
		if action == event.Erase && !bulk.DryRun && total.Done > 0 {
			fmt.Fprintln(w, "To clear the files' free space too, run: caddy hookguard compact")
		}
	})
	if (total.Done < total.Matched || total.Spooled > 0) && !bulk.DryRun {
		return errUnwell
	}
	return err
}
