package n8nrun

import (
	"fmt"
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	// saveGrace is how long n8n gets to save an execution before its absence is believed.
	saveGrace = 3 * time.Second
	// proofPatience is how long an event waits for a later execution to prove that it has had none.
	proofPatience = time.Minute
)

const whyAbsent = "it may be pruned or unsaved, or in a workflow that the API key can't see"

// withoutExecution is for an event that may have run, and of which n8n shows nothing. That alone never means that it has not run.
func (xs *Executions) withoutExecution(r *route.Route, ev *event.Event, absence n8n.Absence, asked time.Time) (delivery.Outcome, bool) {
	last, _ := ev.LastRun()
	timedOut := last.Status == 0 && time.Duration(last.DurationMS)*time.Millisecond >= r.Timeout
	switch wait := saveGrace - asked.Sub(last.Ended()); {
	case r.Reports:
		return checked(retrypolicy.Interrupted, "n8n has no such execution to resume"), true
	case ev.Progress.Run.Root != "":
		return xs.interrupted(r, ev, fmt.Sprintf("n8n no longer has execution %s", ev.Progress.Run.Root)), true
	case absence.Suspect != nil && absence.Suspect.Unfinished() && !ev.Progress.Run.ByPerson:
		return checked(retrypolicy.Running, fmt.Sprintf("execution %s is %s, and may be this event's", absence.Suspect.Execution, absence.Suspect.State)), true
	case absence.Suspect != nil:
		return xs.interrupted(r, ev, describeSuspects([]n8n.Execution{*absence.Suspect})), true
	case wait > 0:
		o := checked(retrypolicy.Running, "n8n shows no execution yet")
		o.RetryAfter = wait
		return o, true
	case timedOut, last.Status/100 == 2, last.Status == http.StatusInternalServerError:
		// n8n itself has had the request.
	case absence.Sure:
		return delivery.Outcome{}, false
	case absence.SureLater && asked.Sub(last.Ended()) < proofPatience && !xs.mayResend(r, ev) && !ev.Progress.Run.ByPerson:
		return checked(retrypolicy.Running, "n8n shows no execution yet"), true
	case last.Status != 0 && last.Status != http.StatusGatewayTimeout && !xs.mayResend(r, ev) && !ev.Progress.Run.ByPerson:
		// n8n gives no such status for a run, so it is most likely a proxy's, from when n8n was away.
		xs.API.Tell(fmt.Sprint(ev.ID, "/resent/", ev.Progress.PossibleRuns), alert.Alert{
			Route: r.Name, Cause: "resent_unsure", Title: "Route " + r.Name + ": an event was sent again, and may have run before", EventID: string(ev.ID),
			Error: fmt.Sprintf("status %d, and no execution: %s", last.Status, whyAbsent), Hint: "Check for a repeat. Run: caddy hookguard doctor",
		})
		return delivery.Outcome{}, false
	}
	return xs.interrupted(r, ev, "it may have run, and n8n shows no execution: "+whyAbsent), true
}

// describeSuspects leaves out their errors, which may quote another event.
func describeSuspects(suspects []n8n.Execution) string {
	x, others := suspects[0], ""
	if len(suspects) > 1 {
		others = fmt.Sprintf(" So did %d more.", len(suspects)-1)
	}
	if x.End == event.EndCutOff && x.State == n8n.StatusError {
		return fmt.Sprintf("execution %s began with this event and lost its data, as when a worker dies.%s", x.Execution, others)
	}
	return fmt.Sprintf("execution %s began with this event and has the status %s, but n8n doesn't show whose it is.%s", x.Execution, x.State, others)
}
