package delivery

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// StoreTimeout bounds one call to the store, so that a sender hears of an
// outage within the three seconds that the strictest providers allow.
const StoreTimeout = 2400 * time.Millisecond

// call makes one bounded call to the store and counts its failure. No caller's
// context reaches it, because a sender that hangs up must not cut a write short.
func call[T any](e *Engine, route string, do func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	result, err := do(ctx)
	if !store.Answered(err) {
		e.storeFailed.Store(true)
		e.Metrics.StoreErrors.WithLabelValues(route).Inc()
	}
	return result, err
}

// insist repeats a call until the store answers it. The first failure is
// logged and reported to stalled, which may be nil.
func insist[T any](e *Engine, id event.ID, stalled func(), do func(context.Context) (T, error)) (T, error) {
	for pause := time.Duration(0); ; pause = min(pause*2+50*time.Millisecond, time.Second) {
		time.Sleep(pause)
		result, err := call(e, id.Route(), do)
		if store.Answered(err) {
			return result, err
		}
		if pause == 0 {
			e.Log.Error("can't store an event's progress; trying until the store is back",
				zap.String("event_id", string(id)), zap.String("route", id.Route()), zap.Error(err))
			if stalled != nil {
				stalled()
			}
		}
	}
}

// next prepares the change that stores ev as it now is.
func next(r *Route, ev *event.Event, delay time.Duration) store.Change {
	c := store.Change{Event: ev, Expect: ev.Token, Delay: delay, Window: r.windowFor(ev)}
	ev.Token = event.NewToken()
	return c
}

// commit stores a worker's change however long that takes, since a result that
// is dropped means an attempt that is repeated.
func (e *Engine) commit(r *Route, c store.Change, stalled func()) (store.Applied, error) {
	applied, err := insist(e, c.Event.ID, stalled, func(ctx context.Context) (store.Applied, error) {
		return e.store.Apply(ctx, r.Limits, c)
	})
	if applied.Scheduled || c.Delay != store.Never {
		e.hub.wake(r.Name)
	}
	return applied, err
}

// keepLease renews an event's lease until the returned function is called.
func (e *Engine) keepLease(r *Route, ev *event.Event) (stop func()) {
	id, token, period := ev.ID, ev.Token, r.Limits.Lease/3
	done := make(chan struct{})
	// Most attempts end before the first renewal, and so never start this goroutine.
	first := time.AfterFunc(period, func() {
		for {
			_, err := call(e, r.Name, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, e.store.Renew(ctx, r.Limits, id, token)
			})
			pause := period
			if !store.Answered(err) {
				pause = min(period, time.Second)
			} else if err != nil {
				return
			}
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
		}
	})
	return func() {
		first.Stop()
		close(done)
	}
}
