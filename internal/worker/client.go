package worker

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// Client is a store, with the rules for calling it: how long a call may take, and which are repeated.
type Client struct {
	store.Store
	Log     *zap.Logger
	Metrics *metrics.Set
	// Committed, if set, is told of each change that Commit has stored.
	Committed func(store.Change, store.Applied)

	queues *Queues
	failed atomic.Bool
}

// NewClient returns a client. All clients of a store share its queues.
func NewClient(s store.Store, queues *Queues, log *zap.Logger, m *metrics.Set) *Client {
	return &Client{Store: s, Log: log, Metrics: m, queues: queues}
}

// Call makes one bounded call to the store and counts its failure. No caller's
// context reaches it, because a sender that hangs up must not cut a write short.
func (c *Client) Call(route string, do func(context.Context) error) error {
	return c.CallWithin(store.Timeout, route, do)
}

// CallWithin is Call with another limit.
func (c *Client) CallWithin(timeout time.Duration, route string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := do(ctx)
	if !store.Answered(err) {
		c.failed.Store(true)
		c.Metrics.StoreErrors.WithLabelValues(route).Inc()
	}
	return err
}

// TakeFailure reports whether a call has failed since it was last asked.
func (c *Client) TakeFailure() bool { return c.failed.Swap(false) }

// UntilAnswered repeats a call for an event until the store answers it.
func (c *Client) UntilAnswered(id event.ID, do func(context.Context) error) error {
	return c.repeat(id, nil, func() error { return c.Call(id.Route(), do) })
}

// Transfer is UntilAnswered for a call that carries so many bytes. Large ones take turns. stalled may be nil.
func (c *Client) Transfer(id event.ID, size int64, stalled func(), do func(context.Context) error) error {
	return c.repeat(id, stalled, func() error {
		defer c.queues.of(id.Route()).transfers.Await(size)()
		return c.CallWithin(store.TimeoutFor(size), id.Route(), do)
	})
}

// repeat logs the first failure, and reports it to stalled, which may be nil.
func (c *Client) repeat(id event.ID, stalled func(), call func() error) error {
	for pause := time.Duration(0); ; pause = min(pause*2+50*time.Millisecond, time.Second) {
		time.Sleep(pause)
		err := call()
		if store.Answered(err) {
			return err
		}
		if pause == 0 {
			c.Log.Error("can't store an event's progress; trying until the store is back",
				zap.String("event_id", string(id)), zap.String("route", id.Route()), zap.Error(err))
			if stalled != nil {
				stalled()
			}
		}
	}
}

// Commit stores a worker's change however long that takes, since a result that is dropped
// means an attempt that is repeated. stalled, if set, is called once if the store fails.
func (c *Client) Commit(r *route.Route, change store.Change, stalled func()) (applied store.Applied, err error) {
	timeout := store.Timeout
	if change.Reply != nil {
		timeout = store.TimeoutFor(int64(len(change.Reply.Body)))
	}
	err = c.repeat(change.Event.ID, stalled, func() error {
		return c.CallWithin(timeout, r.Name, func(ctx context.Context) (err error) {
			applied, err = c.Apply(ctx, r.Limits, change)
			return err
		})
	})
	if err == nil && c.Committed != nil {
		c.Committed(change, applied)
	}
	if applied.Scheduled || change.Delay != event.Never {
		c.Wake(r.Name)
	}
	return applied, err
}

// Save commits a transition, and reports whether it took effect. If not, another worker or a person has got in first.
func (c *Client) Save(r *route.Route, t event.Transition) bool {
	_, err := c.Commit(r, r.Change(t), nil)
	if err != nil {
		c.LogDropped(t.Event, err)
	}
	return err == nil
}

// LogDropped notes a result that the store did not take.
func (c *Client) LogDropped(ev *event.Event, err error) {
	c.Log.Warn("dropped a result: the event has moved on without it", About(ev, zap.Error(err))...)
}

// Fetch reads an event of a known size, however long that takes.
func (c *Client) Fetch(id event.ID, size int64, stalled func()) (ev *event.Event, err error) {
	err = c.Transfer(id, size, stalled, func(ctx context.Context) (err error) {
		ev, err = c.Get(ctx, id)
		return err
	})
	return ev, err
}

// Wake has this process look for a route's work now.
func (c *Client) Wake(route string) { c.queues.of(route).wake() }

// keepLease renews an event's lease until the returned function is called.
func (c *Client) keepLease(r *route.Route, ev *event.Event) (stop func()) {
	id, token, period := ev.ID, ev.Token, r.Limits.Lease/3
	done := make(chan struct{})
	// Most attempts end before the first renewal, and so never start this goroutine.
	first := time.AfterFunc(period, func() {
		for {
			err := c.Call(r.Name, func(ctx context.Context) error { return c.Renew(ctx, r.Limits, id, token) })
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

// LostLease reports whether an event is no longer this worker's, as it was at a time. It asks the store only if that is long enough ago.
func (c *Client) LostLease(r *route.Route, ev *event.Event, since time.Time) bool {
	return elapsed(since) > r.Limits.Lease/3 && !c.stillLeased(r, ev)
}

func (c *Client) stillLeased(r *route.Route, ev *event.Event) bool {
	var asked time.Time
	renew := func(ctx context.Context) error {
		asked = time.Now()
		return c.Renew(ctx, r.Limits, ev.ID, ev.Token)
	}
	err := c.UntilAnswered(ev.ID, renew)
	if err == nil && elapsed(asked) >= r.Limits.Lease {
		// A yes that is older than the lease proves nothing. Only once more, or a store that is always so slow would stop all work.
		err = c.UntilAnswered(ev.ID, renew)
	}
	return err == nil
}

// elapsed also counts the time for which the machine was suspended, which Linux's monotonic clock leaves out.
func elapsed(since time.Time) time.Duration {
	return max(time.Since(since), time.Since(since.Round(0)))
}

// About returns a log line's fields for an event.
func About(ev *event.Event, more ...zap.Field) []zap.Field {
	return append(more, zap.String("event_id", string(ev.ID)), zap.String("route", ev.ID.Route()), zap.String("key", ev.Key))
}
