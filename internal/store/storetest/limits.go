package storetest

import (
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

func (f *fixture) refuses(e *event.Event, want error) {
	_, err := f.tryAdmit(e, true)
	f.ErrorIs(err, want)
	f.Nil(f.holder(e.Key))
}

var limitCases = map[string]func(*fixture){
	"concurrency-holds-and-the-oldest-goes-first": func(f *fixture) {
		f.limits.Concurrency = 1
		first, second := f.started("1"), f.event("2")
		f.False(f.admit(second, true).Started)
		f.Empty(f.lease().Jobs)
		f.move(first, event.Delivered, store.Change{})
		f.advance(time.Minute)
		f.Equal(store.Admitted{Queue: time.Minute + time.Millisecond}, f.admit(f.event("3"), true))
		f.leaseOne(second)
	},

	"max-running-counts-attempts-and-runs-that-do-not-wait": func(f *fixture) {
		f.limits.MaxRunning = 2
		first, second, third := f.started("1"), f.started("2"), f.event("3")
		first.Progress.Run.BusySince = f.now()
		f.move(first, event.Running, store.Change{Delay: event.Never})
		f.False(f.admit(third, true).Started)
		f.Empty(f.lease().Jobs)
		f.Equal([]string{"1"}, f.keys(store.Query{State: event.Running, Busy: true}))

		first.Progress.Run.BusySince = time.Time{}
		f.move(first, event.Running, store.Change{Delay: event.Never})
		f.Empty(f.keys(store.Query{State: event.Running, Busy: true}))
		f.Equal([]int64{0, 1}, []int64{f.stats().Busy, f.stats().RunningWaiting()})
		f.leaseOne(third)

		second.Progress.Run.BusySince = f.now()
		f.move(second, event.Running, store.Change{Delay: event.Never})
		f.EqualValues(1, f.stats().Busy)
		f.move(second, event.Delivered, store.Change{})
		f.Zero(f.stats().Busy)
	},

	"the-rate-spaces-starts": func(f *fixture) {
		f.limits.StartEvery = time.Second
		f.started("1")
		second := f.event("2")
		f.Equal(store.Admitted{Queue: 999 * time.Millisecond}, f.admit(second, true))
		f.queued("3")
		f.Equal(store.Batch{Next: 998 * time.Millisecond}, f.lease())
		f.advance(10 * time.Second)
		f.leaseOne(second)
		f.Equal(store.Batch{Next: time.Second}, f.lease())
		f.limits.StartEvery = time.Millisecond
		f.Equal(store.Batch{Next: time.Millisecond}, f.lease(), "a changed rate applies at once")
	},

	"max-pending-counts-dead-letters-past-their-max": func(f *fixture) {
		f.limits.MaxPending, f.limits.MaxDead = 2, 1
		a, b := f.queued("a"), f.queued("b")
		f.refuses(f.event("c"), store.ErrFull)
		f.NotNil(f.admit(f.event("a"), true).Holder, "copies are still known")
		f.kill(a, retrypolicy.CauseExhausted, event.KeepKey)
		f.kill(b, retrypolicy.CauseExhausted, event.KeepKey)
		f.queued("c")
		f.refuses(f.event("d"), store.ErrFull)
		f.move(a, event.Discarded, store.Change{})
		f.queued("d")
	},

	"the-estimate-of-a-queue-leaves-out-events-that-back-off": func(f *fixture) {
		for _, key := range []string{"x", "y", "z"} {
			f.move(f.started(key), event.Pending, store.Change{Delay: time.Hour})
		}
		f.limits.StartEvery = time.Second
		f.queued("1")
		f.queued("2")
		f.Equal(3*time.Second-3*time.Millisecond, f.admit(f.event("3"), true).Queue)
	},

	"max-pending-counts-every-state-that-is-neither-finished-nor-dead": func(f *fixture) {
		f.limits.MaxPending = 1
		for _, state := range event.States {
			e := f.started(string(state))
			if state != event.Delivering {
				f.move(e, state, store.Change{Delay: event.Never})
			}
			next := f.event("after " + string(state))
			if state.Undelivered() {
				f.refuses(next, store.ErrFull)
			} else {
				f.admit(next, false)
				f.move(next, event.Discarded, store.Change{})
			}
			f.move(e, event.Discarded, store.Change{})
		}
	},

	"max-bytes-counts-every-dead-letter": func(f *fixture) {
		f.limits.MaxBytes = 199
		f.kill(f.queued("a"), retrypolicy.CauseExhausted, event.KeepKey)
		f.refuses(f.event("b"), store.ErrFull)
	},

	"unrouted-events-shut-out-unknown-paths": func(f *fixture) {
		f.limits.MaxPending = 20
		f.move(f.started("good"), event.Delivered, store.Change{})
		scan := func(key string) *event.Event {
			e := f.event(key)
			e.Path = idempotency.Sum(key)
			return e
		}
		var last *event.Event
		for _, key := range []string{"/a", "/b"} {
			last = scan(key)
			f.admit(last, true)
			f.kill(last, retrypolicy.CauseUnrouted, event.ReleaseKey)
		}
		f.refuses(scan("/c"), store.ErrUnknownPath)
		f.started("known path")
		f.move(last, event.Discarded, store.Change{})
		f.True(f.admit(scan("/c"), true).Started)
	},

	"history-keeps-what-finished-last": func(f *fixture) {
		f.limits.History = 2
		oldest := f.started("oldest")
		for _, key := range []string{"a", "b", "c"} {
			f.move(f.started(key), event.Delivered, store.Change{})
		}
		f.advance(time.Second)
		f.move(oldest, event.Delivered, store.Change{})
		f.Equal([]string{"c", "oldest"}, f.keys(store.Query{State: event.Delivered}))
		f.Empty(f.keys(store.Query{Key: "a"}))
		f.NotNil(f.holder("a"))
		f.limits.HistoryBytes = 150
		f.move(f.started("d"), event.Delivered, store.Change{})
		f.Equal([]string{"d"}, f.keys(store.Query{State: event.Delivered}))
		f.Zero(f.stats().Bytes)
	},
}
