package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/redact"
)

func statusCommand(target Target) *cobra.Command {
	var (
		check, wait bool
		timeout     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Shows each route's backlog, dead letters and breaker, and the instances",
		Args:  cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			if timeout != 0 && !wait || timeout < 0 {
				return errors.New("--timeout goes with --wait, and takes a duration such as 10m")
			}
			list, err := getRoutes(api)
			var busy []string
			if err == nil && wait {
				list, busy, err = awaitSettled(cmd, api, list, timeout)
			}
			if err == nil {
				err = show(cmd, list, func(w io.Writer) { describeStatus(w, list) })
			}
			switch {
			case err != nil:
				return err
			case len(busy) > 0:
				return fmt.Errorf("%w: after %s, still at work: %s. For what is left, run: caddy hookguard events --state backlog", errUnwell, timeout, strings.Join(busy, ", "))
			case check && (list.StoreFailing || list.N8nTrouble != "" || slices.ContainsFunc(list.Routes, isUnwell)):
				return errUnwell
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&check, "check", false, "Exit with 2 if the store or n8n's API is failing, or a route has dead letters, spooled events, an unmet expect "+
		"or instances that differ, or it or a path has an open breaker or isn't running")
	flags.BoolVar(&wait, "wait", false, "First wait until nothing is in flight or running, and no route that isn't paused has a backlog")
	flags.DurationVar(&timeout, "timeout", 0, "Wait no longer than this, and then exit with 2")
	return cmd
}

func getRoutes(api Transport) (admin.RouteList, error) {
	return call[admin.RouteList](api, http.MethodGet, "/routes", none{})
}

const waitPoll, waitProgress = 250 * time.Millisecond, 5 * time.Second

// awaitSettled takes a route for done once it has been, since one with steady traffic is never so for long.
// It sits out a reload or a failing store. busy has the routes that were not done by the timeout.
func awaitSettled(cmd *cobra.Command, api Transport, list admin.RouteList, timeout time.Duration) (_ admin.RouteList, busy []string, _ error) {
	settled, began, told := map[string]bool{}, time.Now(), time.Now()
	for {
		var waiting, underWay int64
		busy = nil
		for _, r := range list.Routes {
			if settled[r.Name] = settled[r.Name] || r.Settled; !settled[r.Name] {
				busy, waiting, underWay = append(busy, r.Name), waiting+r.Waiting(), underWay+r.Delivering+r.Running-r.RunningWaiting
			}
		}
		if len(busy) == 0 || timeout > 0 && time.Since(began) >= timeout {
			return list, busy, nil
		}
		time.Sleep(waitPoll)
		next, err := getRoutes(api)
		progress := fmt.Sprintf("%d in flight or running, and %d waiting, on %s", underWay, waiting, strings.Join(busy, ", "))
		switch {
		case err == nil:
			list = next
		case ExitCode(err) == exitUnreachable:
			progress = err.Error()
		default:
			return list, busy, err
		}
		if time.Since(told) >= waitProgress {
			told = time.Now()
			fmt.Fprintln(cmd.ErrOrStderr(), progress)
		}
	}
}

func stateOf(r admin.Route) string {
	switch {
	case !r.Configured:
		return "not configured"
	case r.Paused:
		return "paused"
	}
	return "running"
}

func isUnwell(r admin.Route) bool {
	return stateOf(r) != "running" || r.Breaker == "open" || r.Dead > 0 || r.Spooled > 0 || len(r.Silent) > 0 || r.InstancesDiffer != "" ||
		slices.ContainsFunc(r.Paths, func(p admin.Path) bool { return p.Paused || p.Breaker == "open" })
}

func describeStatus(w io.Writer, list admin.RouteList) {
	rows := [][]string{{"ROUTE", "STATE", "BREAKER", "WAITING", "IN FLIGHT", "HELD", "DEAD", "OLDEST DUE", "SPOOLED", "RUNNING"}}
	for _, r := range list.Routes {
		rows = append(rows, []string{r.Name, stateOf(r), r.Breaker, fmt.Sprint(r.Waiting()), fmt.Sprint(r.Delivering),
			fmt.Sprint(r.Held), fmt.Sprint(r.Dead), (time.Duration(r.OldestDueSeconds) * time.Second).String(), fmt.Sprint(r.Spooled), fmt.Sprint(r.Running)})
	}
	table(w, rows)
	for _, r := range list.Routes {
		describeRoute(w, r)
	}
	for _, i := range list.Instances {
		fmt.Fprintln(w, "instance", redact.Line(i.Describe()))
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
}

// describeRoute says what a route's row doesn't: what senders get, and why events wait or are dead.
func describeRoute(w io.Writer, r admin.Route) {
	for _, line := range slices.Concat(r.Recent.Describe(), r.Silent, r.Describe()) {
		fmt.Fprintf(w, "%s: %s\n", r.Name, redact.Line(line))
	}
	if r.InstancesDiffer != "" {
		fmt.Fprintf(w, "%s: instances identify its events differently, so copies can run again: %s\n", r.Name, redact.Line(r.InstancesDiffer))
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
