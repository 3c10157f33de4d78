package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	// saveGrace is how long n8n gets to save an execution before its absence is believed.
	saveGrace = 3 * time.Second
	// resumeGrace is the same for a resume that got no answer, where giving up troubles a person.
	resumeGrace = 15 * time.Second
	// lookupTimeout bounds one search. What it has read by then speeds up the next.
	lookupTimeout = time.Minute
	// markTTL outlasts the 14 days for which n8n keeps executions by default.
	markTTL = 90 * 24 * time.Hour
)

// mayBeInN8n reports whether n8n must be asked before anything is sent.
func (e *Engine) mayBeInN8n(r *Route, ev *event.Event) bool {
	if r.Reports {
		return true
	}
	return e.N8n != nil && !r.NoResume && ev.Progress.Runs > ev.Progress.Run.WrittenOff
}

// retrySafe reports whether a whole second run of the event does no harm.
func (e *Engine) retrySafe(r *Route, ev *event.Event) bool {
	return r.RetrySafe || e.SafeWorkflows[ev.Progress.Run.Fault.Workflow]
}

// lookUp finds how the event's run stands, and notes that in the event.
func (e *Engine) lookUp(r *Route, ev *event.Event) (n8n.Execution, error) {
	run := &ev.Progress.Run
	if e.N8n == nil || r.Reports && run.Root == "" {
		return n8n.Execution{}, n8n.ErrNotFound
	}
	search := n8n.Search{Origin: n8n.Origin{Event: ev.ID, Attempt: run.WrittenOff + 1}, Root: run.Root, Since: run.Since}
	if search.Since.IsZero() {
		search.Since = ev.ReceivedAt
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	root, x, err := e.N8n.Newest(ctx, search)
	e.noteLookup(err, ev.Progress.Round.Stalls)
	if err == nil && r.Reports && !describes(run.Fault, x) {
		return n8n.Execution{}, n8n.ErrNotFound
	}
	if err == nil {
		run.Root = root
		r.noteFault(ev, x)
	}
	return x, err
}

func (r *Route) noteFault(ev *event.Event, x n8n.Execution) {
	fault := x.Fault
	if fault.Error != "" {
		if !r.Reports {
			// n8n's copy of the request lacks binary bodies, and doesn't tell which headers are secret.
			fault.Error = redact.Text(fault.Error, r.privateValues(ev)...)
		}
	} else if r.Reports {
		fault.Error = ev.Progress.Run.Fault.Error
	}
	ev.Progress.Run.Fault = fault
}

// stallsBeforeAlert is about two minutes of the default backoff, which a restart of n8n doesn't fill.
const stallsBeforeAlert = 8

// noteLookup alerts while n8n's API can't be used, since no retry goes out then.
func (e *Engine) noteLookup(err error, stalls int) {
	worked, refused := err == nil || errors.Is(err, n8n.ErrNotFound), errors.Is(err, n8n.ErrKeyRefused)
	const waiting = "Retries of events that may have run are waiting. "
	if worked || refused {
		e.setCondition(refused, alert.Alert{
			Cause: "n8n_key_refused", Title: "n8n refuses hookguard's API key",
			Hint: waiting + "Give the key the scopes execution:list, execution:read and execution:retry.",
		})
	}
	if worked || !refused && stalls >= stallsBeforeAlert {
		e.setCondition(!worked, alert.Alert{
			Cause: "n8n_api_failing", Title: "n8n's API keeps failing", Hint: waiting + "Check n8n, and the URL in the n8n option.",
		})
	}
}

// pickUp is the attempt for an event that may have run. It reports false if the
// event should be sent again.
func (e *Engine) pickUp(r *Route, ev *event.Event) (result, bool) {
	// What n8n shows is as old as the question, however long the search then takes.
	asked := time.Now()
	x, err := e.lookUp(r, ev)
	switch {
	case errors.Is(err, n8n.ErrNotFound):
		return r.withoutExecution(ev, asked)
	case err != nil:
		return checked(retrypolicy.Unavailable, redact.Text(err.Error())), true
	case x.State == n8n.StatusSuccess:
		return checked(retrypolicy.Delivered, ""), true
	case x.Unfinished():
		return checked(retrypolicy.Running, fmt.Sprintf("execution %s is %s", x.Execution, x.State)), true
	case x.State == n8n.StatusError:
		return e.resume(r, ev, x, asked), true
	}
	return e.interrupted(r, ev, fmt.Sprintf("execution %s is %s, and can't be resumed", x.Execution, x.State)), true
}

func checked(class retrypolicy.Class, problem string) result {
	return result{Outcome: retrypolicy.Outcome{Class: class}, via: event.Checked, problem: problem}
}

func (r *Route) withoutExecution(ev *event.Event, asked time.Time) (result, bool) {
	switch wait := saveGrace - asked.Sub(ev.LastRunEnded()); {
	case r.Reports:
		return checked(retrypolicy.Interrupted, "n8n has no such execution to resume"), true
	case ev.Progress.Run.Root != "":
		return result{startOver: true}, true
	case wait > 0:
		res := checked(retrypolicy.Running, "n8n shows no execution yet")
		res.RetryAfter = wait
		return res, true
	}
	return result{}, false
}

// interrupted is for a run that stopped at a step nobody knows.
func (e *Engine) interrupted(r *Route, ev *event.Event, problem string) result {
	if !r.Reports && (ev.Progress.Run.ByPerson || e.retrySafe(r, ev)) {
		return result{startOver: true}
	}
	return checked(retrypolicy.Interrupted, problem)
}

// mark records that an execution's one resume has been spent.
type mark struct {
	Owner event.ID  `json:"owner"`
	Token string    `json:"token"`
	At    time.Time `json:"at"`
}

// markKey includes the time, because ids start over in a new n8n database.
func markKey(x n8n.Execution) idempotency.Digest {
	return idempotency.Sum("resumed", x.Execution, x.StartedAt.UTC().Format(time.RFC3339Nano))
}

func parseMark(stored string) (m mark) {
	_ = json.Unmarshal([]byte(stored), &m) // an unreadable mark still forbids a resume
	return m
}

func (e *Engine) swapMark(ev *event.Event, x n8n.Execution, from, to string) string {
	stored, _ := insist(e, ev.ID, nil, func(ctx context.Context) (string, error) {
		return e.store.Swap(ctx, store.Swap{Key: markKey(x), Old: from, New: to, TTL: markTTL})
	})
	return stored
}

func (e *Engine) resume(r *Route, ev *event.Event, x n8n.Execution, asked time.Time) result {
	encoded, _ := json.Marshal(mark{Owner: ev.ID, Token: event.NewToken(), At: time.Now()})
	mine := string(encoded)
	if stored := e.swapMark(ev, x, "", mine); stored != mine {
		if asked.Sub(parseMark(stored).At) < resumeGrace {
			return checked(retrypolicy.Running, fmt.Sprintf("execution %s was resumed, and n8n shows no result yet", x.Execution))
		}
		return e.interrupted(r, ev, fmt.Sprintf("execution %s was resumed before, and n8n shows no result", x.Execution))
	}

	e.Log.Info("resuming", about(ev, zap.String("execution_id", x.Execution))...)
	ctx, cancel := context.WithTimeoutCause(context.Background(), r.Timeout, errTimeout(r.Timeout))
	defer cancel()
	resumed, err := e.N8n.Resume(ctx, x.Execution, ev.Progress.Run.ByPerson)
	if refused := errors.Is(err, n8n.ErrKeyRefused); refused || err == nil {
		e.setCondition(refused, alert.Alert{
			Cause: "n8n_resume_refused", Title: "n8n refuses to resume executions with hookguard's API key",
			Hint: "Retries are waiting. Give the key the scope execution:retry.",
		})
	}
	res := result{Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed}, via: event.Resumed}
	switch {
	case errors.Is(err, n8n.ErrNotDone):
		e.swapMark(ev, x, mine, "")
		return checked(retrypolicy.Unavailable, redact.Text(err.Error()))
	case err != nil:
		res.problem = redact.Text(err.Error())
		return res
	case resumed.State == n8n.StatusSuccess:
		res.Class = retrypolicy.Delivered
	case resumed.Unfinished():
		res.Class = retrypolicy.Running
	}
	r.noteFault(ev, resumed)
	if res.signal = retrypolicy.Healthy; res.Class != retrypolicy.Delivered {
		res.problem = fmt.Sprintf("execution %s ended with status %s", resumed.Execution, resumed.State)
	}
	return res
}
