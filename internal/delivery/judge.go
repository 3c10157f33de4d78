package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// chore does the next step for an event that has failed. Each step is stored
// before the next is due, so a crash repeats a step and never skips one.
func (e *Engine) chore(r *Route, ev *event.Event) {
	defer e.keepLease(r, ev)()
	switch {
	case ev.State == event.Dead:
		e.announce(r, ev)
	case r.Reports && ev.Tries == 0 && e.matchReport(r, ev):
	case e.mayBeInN8n(r, ev) && e.hasRecovered(r, ev):
	default:
		e.judge(r, ev)
	}
}

// deferChore looks again later, and the less often the longer the event has waited.
func (e *Engine) deferChore(r *Route, ev *event.Event) {
	delay := min(max(time.Since(ev.Progress.Round.Since)/4, 500*time.Millisecond), 30*time.Second)
	_, _ = e.commit(r, next(r, ev, delay), nil) // if it is stale, another worker has the chore
}

// hasRecovered asks n8n before people are troubled: a run that outlasted its
// last attempt may yet succeed. It also learns the cause, which a webhook's 500 doesn't give.
func (e *Engine) hasRecovered(r *Route, ev *event.Event) bool {
	began := time.Now().UTC()
	x, err := e.lookUp(r, ev)
	switch {
	case err != nil:
		return false
	case x.State == n8n.StatusSuccess:
		ev.Record(event.Attempt{At: began, Via: event.Checked, Outcome: retrypolicy.Delivered, Execution: x.Execution})
		e.finish(r, ev, checked(retrypolicy.Delivered, ""))
	case x.Unfinished() && time.Since(ev.Progress.Round.Since) < r.Policy.MaxAge:
		e.deferChore(r, ev)
	default:
		return false
	}
	return true
}

// FailureOf returns all that a judge is told of an event.
func FailureOf(ev *event.Event) triage.Failure {
	fault, last := ev.Progress.Run.Fault, ev.LastAttempt()
	f := triage.Failure{Source: cmp.Or(fault.WorkflowName, fault.Workflow, ev.ID.Route()), Node: fault.Node, Status: fault.Status, Error: fault.Error}
	if fault.Error == "" || last.Outcome == retrypolicy.Unavailable {
		f.Error, f.Status = last.Error, ""
		if last.Status != 0 {
			f.Status = strconv.Itoa(last.Status)
		}
	}
	return f
}

func (e *Engine) judge(r *Route, ev *event.Event) {
	began := time.Now()
	verdict := triage.Assess(context.Background(), e.Judge, FailureOf(ev))
	if e.Judge != nil {
		e.Metrics.TriageTime.WithLabelValues(r.Name).Observe(time.Since(began).Seconds())
	}
	p := &ev.Progress
	p.Verdict = &verdict
	fields := about(ev, zap.String("cause", string(ev.Cause)), zap.String("request_id", ev.LastAttempt().RequestID),
		zap.String("category", string(verdict.Category)), zap.Float64("confidence", verdict.Confidence))

	delay, refusal := e.grant(r, ev, verdict)
	if refusal == nil {
		retry := *ev
		retry.State, retry.Cause = event.Pending, ""
		retry.Progress.ExtraRetries++
		// One attempt, however early in its round the event gave up.
		retry.Progress.Round.Spent = max(p.Round.Spent, r.Policy.Attempts-1)
		c := next(r, &retry, delay)
		c.Slot = store.ClaimSlot
		if _, refusal = e.commit(r, c, nil); refusal == nil {
			e.Log.Info("triage granted a retry", append(fields, zap.Duration("retry_in", delay))...)
			e.hub.postpone(ev.ID, delay)
			return
		}
	}
	p.DiedAt = time.Now().UTC()
	ev.State, p.Tried, p.Alerted, p.NoticeFailures = event.Dead, describeTries(ev, refusal), false, 0
	if _, err := e.commit(r, next(r, ev, 0), nil); err != nil {
		e.logOvertaken(ev, err)
		return
	}
	e.Metrics.DeadLetters.WithLabelValues(r.Name, string(ev.Cause)).Inc()
	e.Log.Error("dead letter", fields...)
	e.hub.tell(Answer{Result: Dead, ID: ev.ID})
}

// grant returns the wait before an extra retry, or why there is none.
func (e *Engine) grant(r *Route, ev *event.Event, verdict triage.Verdict) (time.Duration, error) {
	fault := ev.Progress.Run.Fault
	delay, err := e.Gate.Grant(verdict, e.retrySafe(r, ev), ev.Progress.ExtraRetries)
	switch {
	case errors.Is(err, triage.ErrNotRetrySafe) && r.Reports:
		return 0, fmt.Errorf("workflow %q is not retry_safe in hookguard's n8n option", fault.Workflow)
	case errors.Is(err, triage.ErrNotRetrySafe):
		return 0, errors.New("the route is not retry_safe")
	case err != nil:
		return 0, err
	case r.Policy.AtMostOnce:
		return 0, errors.New("the route is at_most_once")
	case r.Reports && (fault.Execution == "" || ev.Cause == retrypolicy.CauseInterrupted):
		return 0, errors.New("there is no execution that can be resumed")
	}
	budget := idempotency.Sum("budget", r.Name)
	if !r.RetrySafe {
		budget = idempotency.Sum("budget", "workflow", fault.Workflow)
	}
	if !e.spend(budget, ev) {
		return 0, fmt.Errorf("the budget of %d retries an hour is used up", hourlyBudget)
	}
	return delay, nil
}

const hourlyBudget = 20

// spend takes one retry from an hourly budget. A repeated chore finds its earlier grant.
func (e *Engine) spend(budget idempotency.Digest, ev *event.Event) bool {
	name := fmt.Sprint(ev.ID, "/", ev.Progress.LastAction, "/", ev.Progress.ExtraRetries)
	grants, _ := insist(e, ev.ID, nil, func(ctx context.Context) (map[string]time.Time, error) {
		return store.Update(ctx, e.store, budget, time.Hour, func(grants *map[string]time.Time) bool {
			maps.DeleteFunc(*grants, func(_ string, at time.Time) bool { return time.Since(at) >= time.Hour })
			if _, granted := (*grants)[name]; granted || len(*grants) >= hourlyBudget {
				return false
			}
			if *grants == nil {
				*grants = map[string]time.Time{}
			}
			(*grants)[name] = time.Now()
			return true
		})
	})
	_, granted := grants[name]
	return granted
}

func describeTries(ev *event.Event, refusal error) string {
	extra := ev.Progress.ExtraRetries
	tried := countOf(max(ev.Progress.RoundTries-extra, 0), "attempt", "attempts")
	if ev.Progress.RoundTries <= extra {
		tried = "One run"
	}
	if extra == 0 {
		return fmt.Sprintf("%s. No retry: %v.", tried, refusal)
	}
	return fmt.Sprintf("%s, then %s. No further retry: %v.", tried, countOf(extra, "extra retry", "extra retries"), refusal)
}

func countOf(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
