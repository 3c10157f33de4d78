// Package n8nrun ties an event to its execution in n8n: it finds that, follows it, resumes it, and matches error reports to it.
package n8nrun

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/triage"
)

// lookupTimeout bounds one search. What it has read by then speeds up the next.
const lookupTimeout = time.Minute

// Executions finds and resumes the executions of events.
type Executions struct {
	Client *worker.Client
	API    *Health
	// N8n may be nil. SafeWorkflows holds the ids of the retry-safe ones.
	N8n           *n8n.Mirror
	SafeWorkflows map[string]bool
	// Rules says which failures are not worth a resume. Nil means the built-in rules.
	Rules triage.Judge
}

// RetrySafe reports whether a whole second run of the event does no harm.
func (xs *Executions) RetrySafe(r *route.Route, ev *event.Event) bool {
	return r.RetrySafe || xs.SafeWorkflows[ev.Progress.Run.Fault.Workflow]
}

// Resumes implements delivery.Resumer.
func (xs *Executions) Resumes(r *route.Route) bool { return xs.N8n != nil && !r.NoResume }

// Follows reports whether the route's events are followed to the end of their executions.
func (xs *Executions) Follows(r *route.Route) bool {
	return xs.Resumes(r) && !r.NoFollow && !r.Reports
}

// followedOwner fetches the event that an execution names, if its route is followed.
func (xs *Executions) followedOwner(routes route.Table, x n8n.Execution) (owner *event.Event, found bool) {
	id := x.Origin.Event
	if id == "" {
		return nil, false
	}
	r := routes[id.Route()]
	if r == nil || !xs.Follows(r) {
		return nil, false
	}
	owner, err := xs.Client.Fetch(id, r.MaxBody, nil)
	return owner, !errors.Is(err, store.ErrNotFound)
}

// mayHaveOne reports whether n8n must be asked before anything is sent.
func (xs *Executions) mayHaveOne(r *route.Route, ev *event.Event) bool {
	return r.Reports || xs.Resumes(r) && ev.Progress.PossibleRuns > ev.Progress.Run.AbandonedRuns
}

// lookUp finds how the event's run stands, and notes that in the event.
func (xs *Executions) lookUp(r *route.Route, ev *event.Event) (n8n.Execution, error) {
	run := &ev.Progress.Run
	if xs.N8n == nil || r.Reports && run.Root == "" {
		return n8n.Execution{}, n8n.ErrNotFound
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	x, err := xs.findMember(ctx, ev)
	if err == nil {
		noteRoot(ev, x)
		x, err = xs.N8n.Newest(ctx, x)
	}
	xs.API.Note(err)
	switch {
	case err == nil:
		noteFault(r, ev, x)
	case errors.Is(err, n8n.ErrNotFound) && (run.End == "" || run.End == event.EndFailed):
		run.End = event.EndUnknown
	}
	return x, err
}

// findMember returns some execution of the event's run.
func (xs *Executions) findMember(ctx context.Context, ev *event.Event) (n8n.Execution, error) {
	run := ev.Progress.Run
	if run.Root == "" {
		last, sent := ev.LastRun()
		return xs.N8n.FindRoot(ctx, n8n.Search{
			Origin: firstOrigin(ev), Last: ev.Progress.PossibleRuns, URI: ev.Request.URI,
			Items: sync.OnceValue(func() n8n.Items { return itemsOf(ev) }),
			Since: cmp.Or(run.Since, ev.ReceivedAt), Sent: sent, Answered: last.Ended(),
		})
	}
	x, err := xs.peek(ctx, ev, run.Root)
	if newest := run.Fault.Execution; errors.Is(err, n8n.ErrNotFound) && newest != "" && newest != run.Root {
		// n8n prunes the oldest first.
		return xs.peek(ctx, ev, newest)
	}
	return x, err
}

// peek returns an execution that is known to be the event's.
func (xs *Executions) peek(ctx context.Context, ev *event.Event, id string) (n8n.Execution, error) {
	x, err := xs.N8n.Peek(ctx, id)
	if err == nil && !belongs(x, ev) {
		err = n8n.ErrNotFound
	}
	return x, err
}

// belongs tells an event's execution from one that has its id in another n8n, or in a later database.
func belongs(x n8n.Execution, ev *event.Event) bool {
	run := ev.Progress.Run
	if x.Execution == run.Root && !run.RootCreated.IsZero() && !x.CreatedAt.IsZero() && !x.CreatedAt.Equal(run.RootCreated) {
		return false
	}
	return describes(run.Fault, x)
}

// firstOrigin returns the first of the event's attempts that still counts.
func firstOrigin(ev *event.Event) n8n.Origin {
	return n8n.Origin{Event: ev.ID, Attempt: ev.Progress.Run.AbandonedRuns + 1}
}

func itemsOf(ev *event.Event) (items n8n.Items) {
	readable.WithUnpacked(ev.Request.Header, ev.Body, func(body []byte) { items = n8n.ItemsOf(body) })
	return items
}

func noteRoot(ev *event.Event, x n8n.Execution) {
	if run := &ev.Progress.Run; run.Root == "" {
		run.Root, run.RootCreated, run.Suspects = x.Execution, x.CreatedAt, nil
	}
}

// noteFault needs the event's body if the execution has an error.
func noteFault(r *route.Route, ev *event.Event, x n8n.Execution) {
	run, fault := &ev.Progress.Run, x.Fault
	switch {
	case r.Reports && fault.Error == "":
		fault.Error, fault.Details = run.Fault.Error, run.Fault.Details
	case !r.Reports && fault.Error != "":
		// n8n's copy of the request lacks binary bodies, and doesn't tell which headers are secret.
		private := r.PrivateValues(ev)
		fault.Error, fault.Details = redact.Text(fault.Error, private), redact.Details(fault.Details, private)
	}
	fault.WorkflowName = cmp.Or(fault.WorkflowName, run.Fault.WorkflowName)
	if run.End != event.EndSpent || run.Fault.Execution != x.Execution {
		run.End = x.End
	}
	run.Fault = fault
}
