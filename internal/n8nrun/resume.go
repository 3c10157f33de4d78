package n8nrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

const (
	// resumeGrace is how long n8n gets to show the execution of a resume that got no answer.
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
	asked, promised := time.Now(), ev.Progress.Run.ByPerson && resumable(ev)
	x, err := xs.lookUp(r, ev)
	switch {
	case errors.Is(err, n8n.ErrNotFound) && promised:
		return checked(retrypolicy.Interrupted, fmt.Sprintf("n8n no longer has execution %s, so nothing was resumed", ev.Progress.Run.Fault.Execution)), true
	case errors.Is(err, n8n.ErrNotFound):
		absence, _ := errors.AsType[n8n.Absence](err)
		return xs.withoutExecution(r, ev, absence, asked)
	case err != nil:
		return checked(retrypolicy.Unavailable, redact.Text(err.Error())), true
	case x.State == n8n.StatusSuccess:
		return checked(retrypolicy.Delivered, ""), true
	case x.Unfinished():
		o := checked(retrypolicy.Running, fmt.Sprintf("execution %s is %s", x.Execution, x.State))
		o.UnderWay = true
		return o, true
	case x.State == n8n.StatusGone:
		return xs.interrupted(r, ev, fmt.Sprintf("execution %s was a resume, and n8n has not kept it", x.Execution)), true
	case x.End != event.EndFailed && promised:
		return checked(retrypolicy.Interrupted, describeEnd(x)), true
	case x.End != event.EndFailed:
		return xs.interrupted(r, ev, describeEnd(x)), true
	case xs.hopeless(r, ev) && !ev.Progress.Run.ByPerson && ev.Progress.TriageRetries == 0:
		o := checked(retrypolicy.Interrupted, describeEnd(x))
		o.Hopeless = true
		return o, true
	}
	if ev.Progress.Run.ByPerson {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		if problem := xs.missingNode(ctx, ev); problem != "" {
			return checked(retrypolicy.Interrupted, problem), true
		}
	}
	if xs.Client.LostLease(r, ev, asked) {
		return movedOn, true // without taking the mark, which the next owner needs
	}
	return xs.resumeOnce(r, ev, x, asked, promised), true
}

var movedOn = checked(retrypolicy.Running, "the event has moved on during the search for its run")

func checked(class retrypolicy.Class, problem string) delivery.Outcome {
	return delivery.Outcome{Outcome: retrypolicy.Outcome{Class: class}, Via: event.Checked, Problem: problem}
}

func describeEnd(x n8n.Execution) string {
	switch {
	case x.End == event.EndStopped && x.Error == "":
		return fmt.Sprintf("execution %s was stopped in n8n, by a person or by EXECUTIONS_TIMEOUT", x.Execution)
	case x.End == event.EndStopped:
		return fmt.Sprintf("a person stopped execution %s in n8n", x.Execution)
	case x.End == event.EndCutOff && x.State == n8n.StatusError:
		return fmt.Sprintf("execution %s failed with no data to resume from, as when its worker dies", x.Execution)
	case x.End == event.EndCutOff:
		return fmt.Sprintf("execution %s is %s, and can't be resumed", x.Execution, x.State)
	}
	return fmt.Sprintf("execution %s ended with status %s", x.Execution, x.State)
}

// sureOfLogic is the confidence from which rules spare an event its resumes.
const sureOfLogic = 0.8

var builtInRules, _ = triage.NewRules() // only a custom rule can be wrong

// hopeless reports whether the event's failure is one that another resume would only repeat.
func (xs *Executions) hopeless(r *route.Route, ev *event.Event) bool {
	if !xs.Follows(r) || ev.Progress.Run.End != event.EndFailed {
		return false
	}
	verdict := triage.Assess(context.Background(), cmp.Or(xs.Rules, builtInRules), ev.Progress.Run.Fault.Failure())
	return verdict.Category == triage.Logic && verdict.Confidence >= sureOfLogic
}

// interrupted is for a run that stopped at a step nobody knows.
func (xs *Executions) interrupted(r *route.Route, ev *event.Event, problem string) delivery.Outcome {
	if !r.Reports && (ev.Progress.Run.ByPerson || xs.mayResend(r, ev)) {
		return delivery.Outcome{StartOver: true}
	}
	return checked(retrypolicy.Interrupted, problem)
}

// mayResend reports whether a run that can't be resumed may start over without a person's word.
func (xs *Executions) mayResend(r *route.Route, ev *event.Event) bool {
	return xs.RetrySafe(r, ev) && ev.Progress.Run.End != event.EndStopped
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

func (xs *Executions) resumeOnce(r *route.Route, ev *event.Event, x n8n.Execution, asked time.Time, promised bool) delivery.Outcome {
	encoded, _ := json.Marshal(mark{Owner: ev.ID, Token: event.NewToken(), At: time.Now()})
	mine := string(encoded)
	if stored := xs.swapMark(ev, x, "", mine); stored != mine {
		if asked.Sub(parseMark(stored).At) < resumeGrace {
			return checked(retrypolicy.Running, fmt.Sprintf("execution %s was resumed, and n8n shows no result yet", x.Execution))
		}
		problem := fmt.Sprintf("execution %s was resumed before, and n8n shows no result", x.Execution)
		ev.Progress.Run.End = event.EndSpent
		if promised {
			return checked(retrypolicy.Interrupted, problem)
		}
		return xs.interrupted(r, ev, problem)
	}
	if xs.Client.LostLease(r, ev, asked) {
		xs.swapMark(ev, x, mine, "")
		return movedOn
	}

	xs.Client.Log.Info("resuming", worker.About(ev, zap.String("execution_id", x.Execution))...)
	ctx, cancel := r.WithTimeout()
	defer cancel()
	resumed, err := xs.N8n.Resume(ctx, x.Execution, ev.Progress.Run.ByPerson)
	xs.API.NoteResume(err)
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
		o.Class, o.UnderWay = retrypolicy.Running, true
	}
	noteFault(r, ev, resumed)
	o.Health, o.Hopeless = retrypolicy.Healthy, xs.hopeless(r, ev)
	if o.Class != retrypolicy.Delivered {
		o.Problem = describeEnd(resumed)
	}
	return o
}
