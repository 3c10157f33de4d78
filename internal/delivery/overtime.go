package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// A workflow goes on after its attempt's timeout, so a resend would run it twice. The attempt is therefore
// stored as failed and overdue, with the next one put off, while its call stays open for the route's overtime.

// limit returns the context of one call. At the route's timeout it asks goesOn, and if so lasts until the
// overtime is over or the process must exit. end waits until goesOn has returned.
func limit(r *route.Route, exit <-chan struct{}, goesOn func() bool) (ctx context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	timeout := time.AfterFunc(r.Timeout, func() {
		defer close(done)
		defer cancel(r.TimeoutError())
		if r.Overtime > 0 && goesOn() {
			select {
			case <-time.After(r.Overtime):
			case <-exit:
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		if !timeout.Stop() {
			<-done
		}
	}
}

// lateMargin is the time for storing how an overtime has ended, before the next attempt is due.
const lateMargin = 10 * time.Second

func overdue(r *route.Route) Outcome {
	o := Outcome{Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed, RetryAfter: r.Overtime + lateMargin}, Problem: r.TimeoutError().Error(), overdue: true}
	o.Health = o.Signal()
	return o
}

// afterOvertime returns why an event whose last attempt was overdue must not be sent again, or "".
func afterOvertime(r *route.Route, ev *event.Event) retrypolicy.Cause {
	switch last := ev.LastAttempt(); {
	case !last.Overdue || ev.Progress.Round.Spent == 0 || ev.Progress.TriageRetries > 0: // a person or triage has decided since
	case last.Outcome == retrypolicy.Rejected:
		return retrypolicy.CauseRejected
	case !r.RetrySafe: // nobody has seen the run end or hang
		return retrypolicy.CauseMayHaveRun
	}
	return ""
}

// answerLate stores how the overdue attempt that began at a time has ended after all.
func (d *Deliverer) answerLate(r *route.Route, id event.ID, size int64, began time.Time, o Outcome) {
	took := time.Since(began)
	for {
		ev, err := d.Client.Fetch(id, size, nil)
		if err != nil || ev.State.Finished() {
			return
		}
		attempts := ev.Progress.Attempts
		i := slices.IndexFunc(attempts, func(a event.Attempt) bool { return a.At.Equal(began) })
		if i >= 0 {
			attempts[i].Status, attempts[i].Error, attempts[i].DurationMS = o.Status, o.Problem, took.Milliseconds()
			if attempts[i].Overdue = o.Class == retrypolicy.Delivered || o.Class == retrypolicy.Rejected; attempts[i].Overdue {
				attempts[i].Outcome = o.Class
			}
		}
		var c store.Change
		switch {
		case o.Class == retrypolicy.Delivered:
			c = r.Change(event.Deliver(*ev))
			c.Reply = storable(r, o.reply)
		case ev.State == event.Pending && i == len(attempts)-1 && ev.Progress.Round.Spent > 0:
			c = r.Change(event.Reschedule(*ev, max(r.Policy.Backoff(ev.Progress.Round.Spent), o.RetryAfter)))
		default:
			return
		}
		c.Signal = o.Health
		if _, err := d.Client.Commit(r, c, nil); errors.Is(err, store.ErrStale) {
			continue
		} else if err != nil {
			d.Client.LogDropped(ev, err)
			return
		}
		d.Client.Log.Info("an attempt has ended after its timeout", aboutAttempt(ev, o)...)
		if o.Class == retrypolicy.Delivered {
			d.Client.Metrics.Attempts.WithLabelValues(r.Name, string(o.Class)).Inc()
			d.Notices.Post(notice.Notice{
				Route: r.Name, What: fmt.Sprintf("a workflow succeeded after the timeout of %s, by when its attempt had counted as failed", r.Timeout),
				Fix: "Set the route's timeout above its longest workflow.",
			}, d.Client.Log)
		}
		return
	}
}
