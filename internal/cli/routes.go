package cli

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/redact"
)

func statusCommand(target Target) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Shows each route's backlog, dead letters and breaker",
		Args:  cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			list, err := call[admin.RouteList](api, http.MethodGet, "/routes", none{})
			if err != nil {
				return err
			}
			rows, unwell := [][]string{{"ROUTE", "STATE", "BREAKER", "WAITING", "IN FLIGHT", "HELD", "DEAD", "OLDEST DUE", "SPOOLED", "RUNNING"}}, list.StoreFailing || list.N8nTrouble != ""
			for _, r := range list.Routes {
				state := "running"
				if !r.Configured {
					state = "not configured"
				} else if r.Paused {
					state = "paused"
				}
				unwell = unwell || state != "running" || r.Breaker == "open" || r.Dead > 0 || r.Spooled > 0 || len(r.Silent) > 0 ||
					slices.ContainsFunc(r.Paths, func(p admin.Path) bool { return p.Paused || p.Breaker == "open" })
				rows = append(rows, []string{r.Name, state, r.Breaker, fmt.Sprint(r.Pending - r.Held - r.Delivering - r.Running), fmt.Sprint(r.Delivering),
					fmt.Sprint(r.Held), fmt.Sprint(r.Dead), (time.Duration(r.OldestDueSeconds) * time.Second).String(), fmt.Sprint(r.Spooled), fmt.Sprint(r.Running)})
			}
			err = show(cmd, list, func(w io.Writer) {
				table(w, rows)
				for _, r := range list.Routes {
					describeRoute(w, r)
				}
				if list.StoreFailing {
					fmt.Fprintln(w, "The store is failing. Run: caddy hookguard doctor")
				}
				if list.N8nTrouble != "" {
					fmt.Fprintln(w, list.N8nTrouble+". Run: caddy hookguard doctor")
				}
				if list.Moving {
					fmt.Fprintln(w, "The file store is being moved into Redis. What is still in the file is not counted.")
				}
			})
			if err != nil || !check || !unwell {
				return err
			}
			return errUnwell
		}),
	}
	cmd.Flags().BoolVar(&check, "check", false, "Exit with 2 if the store or n8n's API is failing, or a route has dead letters, spooled events or an unmet expect, or it or a path has an open breaker or isn't running")
	return cmd
}

// describeRoute says what a route's row doesn't: what senders get, and why events wait or are dead.
func describeRoute(w io.Writer, r admin.Route) {
	for _, line := range append(r.Recent.Describe(), r.Silent...) {
		fmt.Fprintf(w, "%s: %s\n", r.Name, line)
	}
	if r.OldestSeconds >= time.Minute.Seconds() {
		fmt.Fprintf(w, "%s: its oldest unfinished event came %s ago\n", r.Name, time.Duration(r.OldestSeconds)*time.Second)
	}
	if r.Dead > 0 {
		var causes []string
		for _, cause := range slices.Sorted(maps.Keys(r.Causes)) {
			causes = append(causes, fmt.Sprint(r.Causes[cause], " ", cause))
		}
		fmt.Fprintf(w, "%s: dead of %s. For their errors, run: caddy hookguard errors\n", r.Name, strings.Join(causes, ", "))
	}
	if r.Behind > 0 {
		fmt.Fprintf(w, "%s: %d waiting behind earlier events of their groups\n", r.Name, r.Behind)
	}
	if r.Gathering > 0 {
		fmt.Fprintf(w, "%s: %d waiting for their batches\n", r.Name, r.Gathering)
	}
	for _, p := range r.Paths {
		why := "uses its whole share of the route"
		if p.Paused {
			why = "is paused"
		} else if p.Breaker == "open" {
			why = "has an open breaker"
		}
		fmt.Fprintf(w, "%s: %s %s, with %d waiting\n", r.Name, redact.Visible(p.Path), why, p.Parked)
	}
}

func pauseCommand(target Target, verb string) *cobra.Command {
	short := "Lets paused routes deliver again"
	if verb == "pause" {
		short = "Has routes accept events and hold them. Attempts in flight finish"
	}
	var path string
	cmd := &cobra.Command{
		Use:   verb + " <route>...",
		Short: short,
		Args:  cobra.MinimumNArgs(1),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, routes []string) error {
			var options admin.PauseOptions
			what := ""
			if cmd.Flags().Changed("path") {
				options.Path, what = &path, "path "+path+" of "
			}
			for _, route := range routes {
				result, err := call[admin.Paused](api, http.MethodPost, "/routes/"+url.PathEscape(route)+"/"+verb, options)
				if err == nil {
					err = show(cmd, result, func(w io.Writer) {
						fmt.Fprintf(w, "%s%s is %sd\n", what, result.Name, verb)
						if result.Note != "" {
							fmt.Fprintln(w, result.Note)
						}
					})
				}
				if err != nil {
					return fmt.Errorf("%s: %w", route, err)
				}
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&path, "path", "", "Only this path, such as /webhook/orders")
	return cmd
}

func doctorCommand(target Target) *cobra.Command {
	var options admin.CheckupOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Checks the store, upstreams, n8n and its workflows, the model and alert channels",
		Args:  cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			checkup, err := call[admin.Checkup](api, http.MethodPost, "/doctor", options)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, c := range checkup.Checks {
				rows = append(rows, []string{string(c.Health), c.Name, c.Detail})
				if c.Fix != "" {
					rows = append(rows, []string{" ", " ", "Fix: " + c.Fix})
				}
			}
			err = show(cmd, checkup, func(w io.Writer) { table(w, rows) })
			if slices.ContainsFunc(checkup.Checks, func(c admin.Check) bool { return c.Health == admin.Failing }) {
				return errUnwell
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&options.Quiet, "quiet", false, "Send no test message to the alert channels")
	return cmd
}
