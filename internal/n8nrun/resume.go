package n8nrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	// saveGrace is how long n8n gets to save an execution before its absence is believed.
	saveGrace = 3 * time.Second
	// resumeGrace is the same for a resume that got no answer, where giving up troubles a person.
	resumeGrace = 15 * time.Second
	// markTTL outlasts the 14 days for which n8n keeps executions by default.
	markTTL = 90 * 24 * time.Hour
)

// Resume implements delivery.Resumer.
func (xs *Executions) Resume(r *route.Route, ev *event.Event) (delivery.Outcome, bool) {
	if !xs.mayHaveOne(r, ev) {
		return delivery.Outcome{}, false
	}
	o, handled := xs.carryOn(r, ev)
	o.Execution = ev.Progress.Run.Fault.Execution
	return o, handled
}

// carryOn does what the state of the event's newest execution calls for.
func (xs *Executions) carryOn(r *route.Route, ev *event.Event) (delivery.Outcome, bool) {
	// What n8n shows is as old as the question, however long the search then takes.
	asked := time.Now()
	x, err := xs.lookUp(r, ev)
	switch {
	case errors.Is(err, n8n.ErrNotFound):
		return withoutExecution(r, ev, asked)
	case err != nil:
		return checked(retrypolicy.Unavailable, redact.Text(err.Error())), true
	case x.State == n8n.StatusSuccess:
		return checked(retrypolicy.Delivered, ""), true
	case x.Unfinished():
		return checked(retrypolicy.Running, fmt.Sprintf("execution %s is %s", x.Execution, x.State)), true
	case x.State == n8n.StatusError:
		return xs.resumeOnce(r, ev, x, asked), true
	}
	return xs.interrupted(r, ev, fmt.Sprintf("execution %s is %s, and can't be resumed", x.Execution, x.State)), true
}

func checked(class retrypolicy.Class, problem string) delivery.Outcome {
	return delivery.Outcome{Outcome: retrypolicy.Outcome{Class: class}, Via: event.Checked, Problem: problem}
}

func withoutExecution(r *route.Route, ev *event.Event, asked time.Time) (delivery.Outcome, bool) {
	switch wait := saveGrace - asked.Sub(ev.LastRunEnded()); {
	case r.Reports:
		return checked(retrypolicy.Interrupted, "n8n has no such execution to resume"), true
	case ev.Progress.Run.Root != "":
		return delivery.Outcome{StartOver: true}, true
	case wait > 0:
		o := checked(retrypolicy.Running, "n8n shows no execution yet")
		o.RetryAfter = wait
		return o, true
	}
	return delivery.Outcome{}, false
}

// interrupted is for a run that stopped at a step nobody knows.
func (xs *Executions) interrupted(r *route.Route, ev *event.Event, problem string) delivery.Outcome {
	if !r.Reports && (ev.Progress.Run.ByPerson || xs.RetrySafe(r, ev)) {
		return delivery.Outcome{StartOver: true}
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

func (xs *Executions) swapMark(ev *event.Event, x n8n.Execution, from, to string) (stored string) {
	_ = xs.Client.UntilAnswered(ev.ID, func(ctx context.Context) (err error) { // a record has no refusal to answer with
		stored, err = xs.Client.Swap(ctx, store.Swap{Key: markKey(x), Old: from, New: to, TTL: markTTL})
		return err
	})
	return stored
}

func (xs *Executions) resumeOnce(r *route.Route, ev *event.Event, x n8n.Execution, asked time.Time) delivery.Outcome {
	encoded, _ := json.Marshal(mark{Owner: ev.ID, Token: event.NewToken(), At: time.Now()})
	mine := string(encoded)
	if stored := xs.swapMark(ev, x, "", mine); stored != mine {
		if asked.Sub(parseMark(stored).At) < resumeGrace {
			return checked(retrypolicy.Running, fmt.Sprintf("execution %s was resumed, and n8n shows no result yet", x.Execution))
		}
		return xs.interrupted(r, ev, fmt.Sprintf("execution %s was resumed before, and n8n shows no result", x.Execution))
	}

	xs.Client.Log.Info("resuming", worker.About(ev, zap.String("execution_id", x.Execution))...)
	ctx, cancel := r.WithTimeout()
	defer cancel()
	resumed, err := xs.N8n.Resume(ctx, x.Execution, ev.Progress.Run.ByPerson)
	if refused := errors.Is(err, n8n.ErrKeyRefused); refused || err == nil {
		xs.setCondition(refused, alert.Alert{
			Cause: "n8n_resume_refused", Title: "n8n refuses to resume executions with hookguard's API key",
			Hint: "Retries are waiting. Give the key the scope execution:retry.",
		})
	}
	o := delivery.Outcome{Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed}, Via: event.Resumed}
	switch {
	case errors.Is(err, n8n.ErrNotDone):
		xs.swapMark(ev, x, mine, "")
		return checked(retrypolicy.Unavailable, redact.Text(err.Error()))
	case err != nil:
		o.Problem = redact.Text(err.Error())
		return o
	case resumed.State == n8n.StatusSuccess:
		o.Class = retrypolicy.Delivered
	case resumed.Unfinished():
		o.Class = retrypolicy.Running
	}
	noteFault(r, ev, resumed)
	o.Health = retrypolicy.Healthy
	if o.Class != retrypolicy.Delivered {
		o.Problem = fmt.Sprintf("execution %s ended with status %s", resumed.Execution, resumed.State)
	}
	return o
}
