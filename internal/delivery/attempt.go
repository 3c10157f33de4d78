package delivery

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

var expiredLease = result{
	Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed},
	problem: "the instance that ran this attempt stopped before it stored the result",
}

// growStack gives a new goroutine the stack that reverse_proxy needs, while that is still cheap to move.
//
//go:noinline
func growStack(i int) byte {
	var frame [16 << 10]byte
	return frame[i]
}

// attempt tries a leased event once and stores what follows.
func (e *Engine) attempt(r *Route, job store.Job) {
	growStack(0)
	ev := job.Event
	defer e.keepLease(r, ev)()
	w := e.hub.waiter(ev.ID)
	if w != nil {
		w.local.Store(true)
		defer w.local.Store(false)
	}

	began := time.Now()
	res := e.try(r, job, w != nil)
	now := time.Now()
	if res.startOver {
		// Stored before the send, or a crash would leave the event looking at its old run.
		ev.State = event.Pending
		ev.Progress.StartOver(now.UTC())
		_, _ = e.commit(r, next(r, ev, 0), nil) // if it is stale, another worker decides again
		return
	}
	e.countAttempt(r, res, now.Sub(began))
	attempt := event.Attempt{
		At: began.UTC(), Via: res.via, Outcome: res.Class, Status: res.Status, DurationMS: now.Sub(began).Milliseconds(),
		RequestID: res.requestID, Error: res.problem,
	}
	if res.via == event.Resumed || res.via == event.Checked {
		attempt.Execution = ev.Progress.Run.Fault.Execution
	}
	ev.Record(attempt)

	decision := r.Policy.Decide(&ev.Progress.Round, res.Outcome, now.UTC())
	switch {
	case decision.Retry:
		if job.Probe && res.Class == retrypolicy.Unavailable {
			// Something must be due for the next probe. The breaker sets the pace.
			decision.Delay = min(decision.Delay, retrypolicy.DownProbeInterval)
		}
		e.retry(r, ev, res, decision.Delay)
	case decision.GiveUp != "":
		e.giveUp(r, ev, res, decision.GiveUp)
	default:
		e.finish(r, ev, res)
	}
}

func (e *Engine) try(r *Route, job store.Job, senderWaits bool) result {
	ev := job.Event
	if job.Expired {
		return expiredLease
	}
	if e.mayBeInN8n(r, ev) {
		if res, ok := e.pickUp(r, ev); ok {
			return res
		}
	}
	res := e.send(r, ev, senderWaits)
	res.via, res.signal = event.Sent, res.Signal()
	if ev.Progress.Runs > 0 {
		res.via = event.Resent
	}
	return res
}

func (e *Engine) countAttempt(r *Route, res result, took time.Duration) {
	e.Metrics.Attempts.WithLabelValues(r.Name, string(res.Class)).Inc()
	if res.Class == retrypolicy.Running {
		return
	}
	traffic := Traffic{Attempts: 1}
	if res.Class != retrypolicy.Delivered {
		traffic.Failures = 1
	}
	if res.via != "" && res.via != event.Checked && res.Class != retrypolicy.Unavailable {
		e.Metrics.AttemptTime.WithLabelValues(r.Name).Observe(took.Seconds())
		if took > e.Thresholds.Latency {
			traffic.Slow = 1
		}
	}
	e.hub.traffic.add(r.Name, traffic)
}

// aboutAttempt leaves out what a reply said, since logs travel further than the store.
func aboutAttempt(ev *event.Event, res result, more ...zap.Field) []zap.Field {
	more = append(more, zap.String("outcome", string(res.Class)), zap.Int("status", res.Status),
		zap.String("via", string(res.via)), zap.Int("attempt", ev.Tries), zap.String("request_id", res.requestID))
	if res.Status == 0 && res.problem != "" {
		more = append(more, zap.String("reason", res.problem))
	}
	return about(ev, more...)
}

func (e *Engine) retry(r *Route, ev *event.Event, res result, delay time.Duration) {
	e.Log.Warn("attempt failed; will retry", aboutAttempt(ev, res, zap.Duration("retry_in", delay))...)
	postpone := func() { e.hub.postpone(ev.ID, delay) }
	defer postpone()
	ev.State = event.Pending
	c := next(r, ev, delay)
	c.Signal = res.signal
	if _, err := e.commit(r, c, postpone); err != nil {
		e.logOvertaken(ev, err)
	}
}

func (e *Engine) logOvertaken(ev *event.Event, err error) {
	e.Log.Warn("dropped a result: the event has moved on without it", about(ev, zap.Error(err))...)
}

func (e *Engine) giveUp(r *Route, ev *event.Event, res result, cause retrypolicy.Cause) {
	ev.State, ev.Cause = event.Triaging, cause
	c := next(r, ev, 0)
	c.Signal = res.signal
	if ev.Progress.Runs == 0 && !r.Reports {
		// At once, not after triage: until then the real event would pass for a copy of a forged one.
		c.Slot = store.ReleaseSlot
	}
	relay := func() {}
	if res.Class == retrypolicy.Rejected {
		// Taken before the change, so that the sender can't get a 2xx for an event that is forgotten.
		if w := e.hub.takeWaiter(ev.ID); w != nil {
			c.Forget = ev.Progress.Runs == 0
			if res.reply == nil {
				res.reply = &event.Reply{Status: res.Status}
			}
			if c.Forget && r.APIClients && isResult(res.Status) {
				ev.State = event.Discarded
				c.Forget, c.Slot, c.Delay, c.Reply = false, store.KeepSlot, store.Never, cmp.Or(r.storable(res.reply), &event.Reply{Status: res.Status})
			}
			relay = sync.OnceFunc(func() { w.answer <- Answer{Result: Rejected, ID: ev.ID, Reply: res.reply} })
		}
	}
	applied, err := e.commit(r, c, relay)
	relay()
	switch {
	case err != nil:
		e.logOvertaken(ev, err)
	case applied.Forgotten, ev.State == event.Discarded:
		e.Log.Info("the upstream rejected the event, and its sender was told", aboutAttempt(ev, res)...)
	default:
		e.Log.Warn("attempt failed; giving up", aboutAttempt(ev, res, zap.String("cause", string(cause)))...)
	}
}

// isResult tells an API's verdict on a request from a refusal to look at it, which a client may cure and try again.
func isResult(status int) bool {
	return status/100 == 4 && status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusTooManyRequests
}

// finish stores a delivery. That is always taken, even after the lease was
// lost, since any other state could run the event again.
func (e *Engine) finish(r *Route, ev *event.Event, res result) {
	id, delivery := ev.ID, ev.LastAttempt()
	tell := func() { e.hub.tell(Answer{Result: Delivered, ID: id, Reply: res.reply}) }
	defer tell()
	level := zap.InfoLevel
	if ev.Tries == 1 {
		level = zap.DebugLevel
	}
	if line := e.Log.Check(level, "delivered"); line != nil {
		line.Write(aboutAttempt(ev, res)...)
	}
	for {
		ev.State, ev.Cause = event.Delivered, ""
		c := next(r, ev, store.Never)
		c.Signal, c.Reply = res.signal, r.storable(res.reply)
		if _, err := e.commit(r, c, tell); !errors.Is(err, store.ErrStale) {
			return
		}
		current, err := insist(e, id, tell, func(ctx context.Context) (*event.Event, error) { return e.store.Get(ctx, id) })
		if err != nil || current.State == event.Delivered || current.LastAttempt().At.Equal(delivery.At) {
			return
		}
		ev = current
		ev.Record(delivery)
	}
}
