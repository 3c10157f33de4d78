package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/triageeval"
)

func exportCommand(target Target) *cobra.Command {
	var (
		filter search.Filter
		cases  bool
	)
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Writes events with their bodies, or labelled cases, as JSON Lines",
		Example: "  caddy hookguard export --state dead > dead.jsonl\n  caddy hookguard export --cases > cases.jsonl",
		Args:    cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			out := json.NewEncoder(cmd.OutOrStdout())
			if !cases {
				return exportEvents(cmd, api, filter, out)
			}
			if filter != (search.Filter{}) {
				return errors.New("--cases takes no filter")
			}
			labelled, err := call[[]triageeval.Case](api, http.MethodGet, "/triage/cases", none{})
			if err == nil && len(labelled) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), admin.NoCases)
			}
			for _, c := range labelled {
				err = errors.Join(err, out.Encode(c))
			}
			return err
		}),
	}
	filterFlags(cmd, &filter)
	cmd.Flags().BoolVar(&cases, "cases", false, "Write the failures that people labelled, for triage-eval")
	return cmd
}

// exportEvents asks for its warnings last, so that they cover what has left the history meanwhile.
func exportEvents(cmd *cobra.Command, api Transport, filter search.Filter, out *json.Encoder) error {
	if cmd.Flags().Changed("route") && filter.Route == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "Warning: --route is empty, so this has the events of all routes.")
	}
	if err := writeEvents(api, filter, out); err != nil {
		return err
	}
	gaps, err := call[admin.HistoryGaps](api, http.MethodGet, "/history?"+search.Page{Filter: filter}.Values().Encode(), none{})
	if err != nil {
		gaps.Warnings = []string{"what has left the history is not included, and Caddy can't tell whether anything has: " + err.Error()}
	}
	for _, warning := range gaps.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", warning)
	}
	return nil
}

func writeEvents(api Transport, filter search.Filter, out *json.Encoder) error {
	for page := (search.Page{Filter: filter}); ; {
		list, err := call[admin.EventList](api, http.MethodGet, "/events?"+page.Values().Encode(), none{})
		if err = cmp.Or(err, checkRouteKnown(list)); err != nil {
			return err
		}
		for _, listed := range list.Events {
			ev, err := listed, error(nil)
			if !listed.BodyGone {
				ev, err = getEvent(api, string(listed.ID))
			}
			if err == nil {
				err = out.Encode(ev)
			}
			// It may have left the history since it was listed.
			if answer, _ := errors.AsType[answerError](err); err != nil && answer.Status != http.StatusNotFound {
				return err
			}
		}
		if list.Next == nil {
			return nil
		}
		page.Cursor = *list.Next
	}
}
