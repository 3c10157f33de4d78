// Package n8nrun ties an event to its execution in n8n: it finds that, resumes it, and matches error reports to it.
package n8nrun

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/worker"
)

// lookupTimeout bounds one search. What it has read by then speeds up the next.
const lookupTimeout = time.Minute

// Executions finds and resumes the executions of events.
type Executions struct {
	Client *worker.Client
	Alerts *alert.Alerter
	// N8n may be nil. SafeWorkflows holds the ids of the retry-safe ones.
	N8n           *n8n.Client
	SafeWorkflows map[string]bool
}

// RetrySafe reports whether a whole second run of the event does no harm.
func (xs *Executions) RetrySafe(r *route.Route, ev *event.Event) bool {
	return r.RetrySafe || xs.SafeWorkflows[ev.Progress.Run.Fault.Workflow]
}

// mayHaveOne reports whether n8n must be asked before anything is sent.
func (xs *Executions) mayHaveOne(r *route.Route, ev *event.Event) bool {
	return r.Reports || xs.N8n != nil && !r.NoResume && ev.Progress.PossibleRuns > ev.Progress.Run.AbandonedRuns
}

// lookUp finds how the event's run stands, and notes that in the event.
func (xs *Executions) lookUp(r *route.Route, ev *event.Event) (n8n.Execution, error) {
	run := &ev.Progress.Run
	if xs.N8n == nil || r.Reports && run.Root == "" {
		return n8n.Execution{}, n8n.ErrNotFound
	}
	search := n8n.Search{Origin: n8n.Origin{Event: ev.ID, Attempt: run.AbandonedRuns + 1}, Root: run.Root, Since: run.Since}
	if search.Since.IsZero() {
		search.Since = ev.ReceivedAt
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	root, x, err := xs.N8n.Newest(ctx, search)
	xs.noteLookup(err, ev.Progress.Round.Stalls)
	if err == nil && r.Reports && !describes(run.Fault, x) {
		return n8n.Execution{}, n8n.ErrNotFound
	}
	if err == nil {
		run.Root = root
		noteFault(r, ev, x)
	}
	return x, err
}

func noteFault(r *route.Route, ev *event.Event, x n8n.Execution) {
	fault := x.Fault
	switch {
	case r.Reports:
		fault.Error = cmp.Or(fault.Error, ev.Progress.Run.Fault.Error)
	case fault.Error != "":
		// n8n's copy of the request lacks binary bodies, and doesn't tell which headers are secret.
		fault.Error = redact.Text(fault.Error, r.PrivateValues(ev)...)
	}
	ev.Progress.Run.Fault = fault
}

// stallsBeforeAlert is about two minutes of the default backoff, which a restart of n8n doesn't fill.
const stallsBeforeAlert = 8

// noteLookup alerts while n8n's API can't be used, since no retry goes out then.
func (xs *Executions) noteLookup(err error, stalls int) {
	worked, refused := err == nil || errors.Is(err, n8n.ErrNotFound), errors.Is(err, n8n.ErrKeyRefused)
	const waiting = "Retries of events that may have run are waiting. "
	if worked || refused {
		xs.setCondition(refused, alert.Alert{
			Cause: "n8n_key_refused", Title: "n8n refuses hookguard's API key",
			Hint: waiting + "Give the key the scopes execution:list, execution:read and execution:retry.",
		})
	}
	if worked || !refused && stalls >= stallsBeforeAlert {
		xs.setCondition(!worked, alert.Alert{
			Cause: "n8n_api_failing", Title: "n8n's API keeps failing", Hint: waiting + "Check n8n, and the URL in the n8n option.",
		})
	}
}

func (xs *Executions) setCondition(active bool, a alert.Alert) {
	_ = xs.Client.Call("", func(ctx context.Context) error { return xs.Alerts.SetCondition(ctx, a, active) }) // the next lookup tries again
}
