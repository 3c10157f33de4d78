package delivery

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	// maxBatch is how many attempts are leased in one call.
	maxBatch = 64
	// maxChores is how many of a route's failures one instance handles at once.
	maxChores = 32
)

// dispatcher leases one route's due work and starts it.
type dispatcher struct {
	*Engine
	route  *Route
	queue  *queue
	chores atomic.Int32
}

func (d *dispatcher) run() {
	r := d.route
	defer d.queue.wake() // in case it took a wake that was meant for its successor
	// Only other instances' leftovers need polling: local work wakes the dispatcher.
	poll := min(time.Second, r.Limits.Lease/4)
	want := store.Want{Route: r.Name, Token: event.NewToken()}
	for {
		// A reload back to a store that is being emptied waits for the move to stop.
		for d.hub.moving.Load() {
			if !d.sleep(poll, nil) {
				return
			}
		}
		if !want.Repeated {
			if token, ok := d.hub.unanswered.LoadAndDelete(r.Name); ok {
				want.Token, want.Repeated = token.(string), true
			}
		}
		want.Attempts, want.Chores = maxBatch, maxChores-int(d.chores.Load())
		if d.queue.full() {
			// The call goes out all the same: a silence would pass for an outage of the store.
			want.Attempts, want.Chores = 0, 0
		}
		batch, err := call(d.Engine, r.Name, func(ctx context.Context) (store.Batch, error) {
			return d.store.Lease(ctx, r.Limits, want)
		})
		if err != nil {
			if !want.Repeated {
				d.Log.Error("can't reach the store; deliveries wait", zap.String("route", r.Name), zap.Error(err))
			}
			// The token stays, in case the store ran the command and only its reply was lost.
			want.Repeated = true
			if !d.sleep(poll, nil) {
				d.hub.unanswered.Store(r.Name, want.Token)
				return
			}
			continue
		}
		if want.Repeated {
			d.Log.Info("the store is back", zap.String("route", r.Name))
		}
		want.Token, want.Repeated = event.NewToken(), false
		for _, job := range batch.Jobs {
			d.start(job)
		}
		if want.Attempts == 0 {
			batch.Next = store.Never
		}
		if !d.sleep(min(batch.Next, poll), d.queue.woken) {
			return
		}
	}
}

// start runs a job even if the engine has just stopped, since its lease is already taken.
func (d *dispatcher) start(job store.Job) {
	putDown := d.queue.carry(job.Event.Size)
	if job.Event.State == event.Delivering {
		d.work.Go(func() {
			defer putDown()
			d.attempt(d.route, job)
		})
		return
	}
	d.chores.Add(1)
	d.work.Go(func() {
		d.chore(d.route, job.Event)
		d.chores.Add(-1)
		putDown()
		d.queue.wake()
	})
}
