package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/store"
)

// NewReportRoute returns the route whose events are n8n's error reports. An
// attempt on it can only resume the execution that failed.
func NewReportRoute() *Route {
	r := NewRoute("n8n-errors")
	r.Reports, r.Policy.Attempts, r.Limits.Breaker.Threshold = true, 1, 0
	return r
}

// AcceptReport stores a report once for each execution. Only the fault is kept,
// since the payload holds the failed call's data.
func (e *Engine) AcceptReport(r *Route, fault event.Fault, request event.Request) (Answer, error) {
	body, err := json.Marshal(fault)
	if err != nil {
		return Answer{}, err
	}
	identity := idempotency.Identity{Key: fault.Execution, Slot: idempotency.Sum(fault.Workflow, fault.Execution)}
	ev := newEvent(r, Arrival{Identity: identity, Request: request, Body: body})
	ev.State, ev.Cause = event.Triaging, event.CauseWorkflowFailed
	ev.Progress.Run = event.Run{Root: fault.Execution, Fault: fault}
	e.hub.traffic.add(r.Name, Traffic{Requests: 1})
	admitted, err := e.admit(r, ev, false)
	if admitted.Holder != nil {
		return Answer{Result: Duplicate, ID: event.JoinID(r.Name, admitted.Holder.Serial)}, err
	}
	return Answer{Result: Queued, ID: ev.ID}, err
}

// reportPatience is how long a report waits for n8n's API before it stands alone.
const reportPatience = 30 * time.Second

// matchReport ends or defers a new report whose failure is already in hand. It
// reports false if the report needs triage of its own.
func (e *Engine) matchReport(r *Route, report *event.Event) bool {
	if e.N8n == nil || report.Progress.Run.Root == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	x, err := e.N8n.Get(ctx, report.Progress.Run.Root)
	e.noteLookup(err, 0)
	var owner event.ID
	if err == nil && describes(report.Progress.Run.Fault, x) {
		owner, err = e.ownerOf(ctx, x)
	}
	if err != nil || owner == "" {
		if err != nil && !errors.Is(err, n8n.ErrNotFound) && !errors.Is(err, n8n.ErrKeyRefused) && time.Since(report.ReceivedAt) < reportPatience {
			e.deferChore(r, report)
			return true
		}
		return false
	}
	return e.followOwner(ctx, r, report, x, owner)
}

// describes reports whether a report is about x, and not about the execution
// that had its id in another n8n or an earlier database.
func describes(report event.Fault, x n8n.Execution) bool {
	return report.Workflow == "" || report.Workflow == x.Workflow
}

// ownerOf returns the event that started or resumed an execution, or "".
func (e *Engine) ownerOf(ctx context.Context, x n8n.Execution) (event.ID, error) {
	if x.RetryOf == "" {
		return x.Origin.Event, nil
	}
	parent, err := e.N8n.Get(ctx, x.RetryOf)
	if err != nil {
		return "", err
	}
	stored, err := e.store.Load(ctx, markKey(parent))
	if stored == "" {
		return x.Origin.Event, err
	}
	return parseMark(stored).Owner, nil
}

func (e *Engine) followOwner(ctx context.Context, r *Route, report *event.Event, x n8n.Execution, id event.ID) bool {
	owner, err := e.store.Get(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && owner.State == event.Delivered:
		return e.dropIfOvertaken(ctx, r, report, x, id)
	case err == nil && owner.State == event.Discarded, err == nil && owner.State == event.Dead && e.attach(ctx, owner, report):
		e.dropReport(r, report, id, "it is attached to the event that failed")
	default:
		e.deferChore(r, report)
	}
	return true
}

// attach notes a report in its dead letter, once that has no chore to disturb.
func (e *Engine) attach(ctx context.Context, dead, report *event.Event) bool {
	delay := store.Never
	if !dead.Due.IsZero() {
		if dead.Progress.NoticeFailures == 0 {
			return false
		}
		delay = max(time.Until(dead.Due), 0)
	}
	dead.Progress.Attach(report.ID)
	if dead.Progress.Run.Fault.Execution == "" {
		dead.Progress.Run.Fault = report.Progress.Run.Fault
	}
	r := e.Route(dead.ID.Route())
	_, err := e.store.Apply(ctx, r.Limits, next(r, dead, delay))
	return err == nil
}

// dropIfOvertaken drops a report on a delivered event that has run again since.
// If that run failed too, it has a report of its own.
func (e *Engine) dropIfOvertaken(ctx context.Context, r *Route, report *event.Event, x n8n.Execution, id event.ID) bool {
	search := n8n.Search{Origin: n8n.Origin{Event: id, Attempt: x.Origin.Attempt + 1}, Since: x.StartedAt}
	var newest n8n.Execution
	err := n8n.ErrNotFound
	if x.Origin.Event == id {
		_, newest, err = e.N8n.Newest(ctx, search)
	}
	if errors.Is(err, n8n.ErrNotFound) {
		search.Root = x.Execution
		_, newest, err = e.N8n.Newest(ctx, search)
	}
	switch {
	case err != nil && time.Since(report.ReceivedAt) < reportPatience, err == nil && newest.Unfinished():
		e.deferChore(r, report)
	case err == nil && newest.Execution != x.Execution:
		e.dropReport(r, report, id, "a later run took its place")
	case err == nil && e.resumedForOwner(ctx, x, id):
		e.dropReport(r, report, id, "a resume succeeded")
	default:
		return false
	}
	return true
}

// resumedForOwner covers an n8n that saves no successes, where the resume that
// delivered an event leaves no execution behind.
func (e *Engine) resumedForOwner(ctx context.Context, x n8n.Execution, id event.ID) bool {
	stored, _ := e.store.Load(ctx, markKey(x)) // in doubt, people are told
	return parseMark(stored).Owner == id
}

func (e *Engine) dropReport(r *Route, report *event.Event, owner event.ID, why string) {
	report.State, report.Cause = event.Discarded, ""
	report.Progress.ReportOn, report.Progress.Tried = owner, "Dropped: "+why+"."
	if _, err := e.commit(r, next(r, report, store.Never), nil); err == nil {
		e.Log.Info("dropped an error report: "+why, about(report, zap.String("report_on", string(owner)))...)
	}
}
