package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/search"
)

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

func eventsCommand(target Target) *cobra.Command {
	var page search.Page
	cmd := &cobra.Command{
		Use:     "events",
		Short:   "Lists events, newest first",
		Example: "  caddy hookguard events --state dead --since 2h\n  caddy hookguard events --text jane@example.com",
		Args:    cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			found, err := findEvents(cmd, api, page)
			if err != nil {
				return err
			}
			err = show(cmd, found, func(w io.Writer) {
				list(w, eventRows(found.Events), "No event matches. "+found.Hint)
				printNext(w, found.Next)
			})
			return cmp.Or(err, checkRouteKnown(found))
		}),
	}
	filterFlags(cmd, &page.Filter)
	pageFlags(cmd, &page)
	return cmd
}

// checkRouteKnown keeps a misspelt route from passing for one without events. The API answers both with an empty list.
func checkRouteKnown(found admin.EventList) error {
	if found.Hint == admin.HintNoRoute {
		return answerError{Status: http.StatusNotFound, Detail: operator.ErrNoRoute.Error()}
	}
	return nil
}

// findEvents goes on with a search that runs out of time until it has a page. An interrupt stops it, and leaves what it has found.
func findEvents(cmd *cobra.Command, api Transport, page search.Page) (all admin.EventList, _ error) {
	interrupted, want := cmd.Context(), cmp.Or(page.Limit, search.DefaultLimit)
	for all.Events = []event.View{}; ; page.Cursor, page.Limit = *all.Next, want-len(all.Events) {
		part, err := call[admin.EventList](api, http.MethodGet, "/events?"+page.Values().Encode(), none{})
		if err != nil {
			return all, err
		}
		all.Events, all.Next, all.Searched, all.Total = append(all.Events, part.Events...), part.Next, all.Searched+part.Searched, max(all.Total, part.Total)
		if len(all.Events) == 0 {
			all.Hint = part.Hint
		}
		if all.Next == nil || all.Searched == 0 || len(all.Events) >= want || interrupted.Err() != nil {
			return all, nil
		}
		if all.Searched == part.Searched {
			var stop func()
			interrupted, stop = signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "searched %d of %d, and found %d so far; Ctrl-C stops\n", all.Searched, all.Total, len(all.Events))
	}
}

func eventRows(events []event.View) [][]string {
	rows := [][]string{{"ID", "RECEIVED", "STATE", "CAUSE", "KEY", "ATTEMPTS", "LAST ERROR"}}
	for _, ev := range events {
		rows = append(rows, []string{string(ev.ID), clock(ev.ReceivedAt), string(ev.State), causeOrWait(ev),
			redact.CutMiddle(ev.Title(), 40), fmt.Sprint(len(ev.Attempts)), redact.Cut(ev.LastError(), 60)})
	}
	return rows
}

func causeOrWait(ev event.View) string {
	switch {
	case ev.Erased:
		return "erased"
	case ev.BodyGone:
		return "its body is gone"
	case ev.WaitsFor != "":
		return "waits for its " + string(ev.WaitsFor)
	case ev.State == event.Held && ev.ConflictsWith != "":
		return string(event.CauseConflict)
	}
	return string(ev.Cause)
}

func errorsCommand(target Target) *cobra.Command {
	var page search.Page
	cmd := &cobra.Command{
		Use:     "errors",
		Short:   "Groups dead letters by their errors",
		Example: "  caddy hookguard errors --route n8n\n  caddy hookguard replay --route n8n --error <group>",
		Args:    cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			found, err := call[admin.ErrorList](api, http.MethodGet, "/errors?"+page.Values().Encode(), none{})
			if err != nil {
				return err
			}
			rows := [][]string{{"GROUP", "ROUTE", "COUNT", "LAST RECEIVED", "CAUSE", "ERROR"}}
			for _, g := range found.Errors {
				rows = append(rows, []string{g.Name, g.Route, fmt.Sprint(g.Count), clock(g.Last), string(g.Cause()), redact.Cut(g.Says(), 160)})
			}
			return show(cmd, found, func(w io.Writer) {
				if list(w, rows, "No failed event matches."); found.Partial {
					fmt.Fprintf(w, "Only the newest %d events are counted. For older ones, add --until.\n", search.MaxGrouped)
				}
			})
		}),
	}
	filterFlags(cmd, &page.Filter)
	return cmd
}

func decisionsCommand(target Target) *cobra.Command {
	var page search.DecisionPage
	cmd := &cobra.Command{
		Use:   "decisions",
		Short: "Lists who decided what, newest first",
		Args:  cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			found, err := call[admin.DecisionList](api, http.MethodGet, "/decisions?"+page.Values().Encode(), none{})
			if err != nil {
				return err
			}
			rows := [][]string{{"AT", "ACTION", "WHO", "EVENT", "KEY", "CATEGORY", "NOTE"}}
			for _, d := range found.Decisions {
				rows = append(rows, []string{clock(d.At), string(d.Action), d.Who, cmp.Or(string(d.EventID), "route "+d.Route), redact.CutMiddle(cmp.Or(d.Key, d.Path), 40),
					string(d.Category), redact.Cut(strings.Join(slices.DeleteFunc([]string{d.Terms(), d.Note}, isEmpty), ": "), 140)})
			}
			return show(cmd, found, func(w io.Writer) {
				list(w, rows, "No decision matches.")
				printNext(w, found.Next)
			})
		}),
	}
	commonFilterFlags(cmd, &page.Filter)
	pageFlags(cmd, &page.Page)
	cmd.Flags().StringVar((*string)(&page.Action), "action", "", fmt.Sprint("One of ", event.Recorded))
	cmd.Flags().StringVar(&page.Who, "who", "", "Only this person's")
	onlyOnce(cmd, "action", "who")
	return cmd
}

// eachID goes on after a failure, and names each id that failed.
func eachID(ids []string, do func(id string) error) error {
	var errs []error
	for _, id := range ids {
		if err := do(id); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, err))
		}
	}
	return errors.Join(errs...)
}
