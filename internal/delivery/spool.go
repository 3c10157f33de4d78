package delivery

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// The spool is a file store whose only upstream is the real store. An event
// keeps its id on the way, so one that had landed there after all is known.

// The spool gets spoolTimeout and what the store left of StoreTimeout. Together they stay under three seconds.
const spoolTimeout = 400 * time.Millisecond

func spoolLimits(r *Route) store.Limits {
	return store.Limits{Lease: 2 * StoreTimeout, MaxPending: r.Limits.MaxPending, MaxBytes: r.Limits.MaxBytes, Concurrency: math.MaxInt32}
}

// spool keeps an event that the store did not take. Each body of a key has a
// slot of its own there, since only the store can tell which came first.
func (e *Engine) spool(r *Route, ev event.Event) (Answer, error) {
	slot := ev.Slot
	ev.State, ev.Slot, ev.Progress.ContestedSlot = event.Pending, ev.SideSlot(), slot[:]
	ctx, cancel := context.WithTimeout(context.Background(), spoolTimeout+max(StoreTimeout-time.Since(ev.ReceivedAt), 0))
	defer cancel()
	admitted, err := e.Spool.Admit(ctx, spoolLimits(r), store.Admission{Event: &ev})
	if admitted.Holder != nil {
		return Answer{Result: Duplicate, ID: event.JoinID(r.Name, admitted.Holder.Serial)}, err
	}
	if err == nil {
		e.Log.Info("spooled, as the store is failing", about(&ev)...)
	}
	return Answer{Result: Queued, ID: ev.ID}, err
}

// drainSpool passes spooled events through the usual claim, whatever their route's settings now are.
func (e *Engine) drainSpool() {
	for pause := time.Duration(0); e.sleep(pause, nil); {
		pause = time.Second
		names, _ := e.Spool.Routes(context.Background()) // the next round tries again
		for _, name := range names {
			if e.drainBatch(e.Route(name)) {
				pause = 0
			}
		}
	}
}

// drainBatch reports whether any event left the spool.
func (e *Engine) drainBatch(r *Route) bool {
	ctx, limits := context.Background(), spoolLimits(r)
	batch, _ := e.Spool.Lease(ctx, limits, store.Want{Route: r.Name, Token: event.NewToken(), Attempts: maxBatch})
	var (
		claims  sync.WaitGroup
		drained atomic.Bool
	)
	for _, job := range batch.Jobs {
		claims.Go(func() {
			ev := job.Event
			claimErr := e.claimSpooled(r, *ev)
			c := next(r, ev, time.Second)
			if ev.State = event.Pending; claimErr == nil {
				ev.State, c.Delay, c.Slot = event.Discarded, store.Never, store.ReleaseSlot
				drained.Store(true)
			}
			if _, err := e.Spool.Apply(ctx, limits, c); err != nil {
				e.Log.Error("can't update the spool", about(ev, zap.Error(err))...)
			}
		})
	}
	claims.Wait()
	return drained.Load()
}

func (e *Engine) claimSpooled(r *Route, ev event.Event) error {
	ev.Status = event.Status{State: event.Pending, Token: event.NewToken(), Slot: idempotency.Digest(ev.Progress.ContestedSlot), Size: ev.Size}
	ev.Progress.Transferred = true
	if ev.Progress.ContestedSlot = nil; ev.Progress.NeedsApproval {
		ev.State = event.Held
	}
	admitted, err := e.admit(r, &ev, false)
	if err != nil || admitted.Holder == nil {
		return err
	}
	holder := event.JoinID(r.Name, admitted.Holder.Serial)
	if admitted.Holder.Fingerprint == ev.Fingerprint || r.OnConflict == ConflictDuplicate {
		e.Log.Info("dropped a spooled event, as its copy is in the store", about(&ev, zap.String("copy", string(holder)))...)
		return nil
	}
	// Its sender has had a 2xx, so it is kept even where conflicts are rejected.
	_, err = e.keepConflict(r, ev, holder)
	return err
}

// Spooled counts the events that wait in the spool, for each route that it knows or that is configured.
func (e *Engine) Spooled(ctx context.Context) map[string]int64 {
	counts := map[string]int64{}
	for name := range e.Routes {
		counts[name] = 0
	}
	if e.Spool == nil {
		return counts
	}
	names, _ := e.Spool.Routes(ctx) // it fails only once closed
	for _, name := range names {
		stats, _ := e.Spool.Stats(ctx, name)
		counts[name] = stats.Undelivered()
	}
	return counts
}
