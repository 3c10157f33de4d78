package storetest

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

var claimCases = map[string]func(*fixture){
	"an-event-comes-back-whole": func(f *fixture) {
		e := f.event("k\xff{x}")
		e.Record(event.Attempt{At: f.now(), Outcome: retrypolicy.Failed, Error: "é"})
		e.AttemptCount = 0
		f.admit(e, false)
		got, err := f.store.Get(f.Context(), e.ID)
		f.NoError(err)
		e.Due = f.now()
		f.Equal(e, got)
		_, err = f.store.Get(f.Context(), f.event("other").ID)
		f.ErrorIs(err, store.ErrNotFound)
		f.NoError(f.store.Register(f.Context(), f.route))
		routes, err := f.store.Routes(f.Context())
		f.NoError(err)
		f.Contains(routes, f.route)
	},

	"one-of-many-copies-wins": func(f *fixture) {
		var winners atomic.Int32
		var senders sync.WaitGroup
		for range 100 {
			senders.Go(func() {
				admitted, err := f.store.Admit(f.Context(), f.limits, store.Admission{Event: f.event("k"), Start: true})
				if err != nil || admitted.Holder == nil {
					winners.Add(1)
				}
			})
		}
		senders.Wait()
		f.EqualValues(1, winners.Load())
		f.EqualValues(100, f.stats().Bytes)
	},

	"a-key-outlives-its-event-by-the-window": func(f *fixture) {
		f.limits.History = 0
		e, brief := f.started("k"), f.started("brief")
		reply := &event.Reply{Status: 201, Header: http.Header{"A": {"b"}}, Body: []byte("made")}
		f.move(e, event.Delivered, store.Change{Reply: reply})
		want := e.Holder(reply)
		f.Equal(&want, f.admit(f.event("k"), true).Holder)
		f.False(f.admit(e, true).Started, "its own late command starts nothing")
		f.Empty(f.keys(store.Query{Key: "k"}))

		f.move(brief, event.Delivered, store.Change{Window: 20 * time.Millisecond})
		f.advance(time.Second)
		f.Eventually(func() bool { return f.holder("brief") == nil }, 30*time.Second, 5*time.Millisecond)
		f.started("brief")
	},

	"a-dead-event-keeps-or-releases-its-key": func(f *fixture) {
		f.kill(f.started("kept"), retrypolicy.CauseExhausted, event.KeepKey)
		released := f.kill(f.started("released"), retrypolicy.CauseRejected, event.ReleaseKey)
		f.advance(1000 * time.Hour)
		f.NotNil(f.holder("kept"))

		successor := f.started("released")
		_, err := f.tryMove(released, event.Pending, store.Change{Key: event.ClaimKey})
		f.ErrorIs(err, store.ErrKeyTaken)
		f.move(released, event.Dead, store.Change{Key: event.ReleaseKey, Delay: event.Never})
		f.Equal(successor.ID.Serial(), f.holder("released").Serial, "only the holder can release a key")

		f.move(successor, event.Triaging, store.Change{Forget: true})
		f.move(released, event.Pending, store.Change{Key: event.ClaimKey})
		f.Equal(released.ID.Serial(), f.holder("released").Serial)
	},

	"an-event-moves-to-another-key": func(f *fixture) {
		e := f.kill(f.started("old"), event.CauseConflict, event.KeepKey)
		e.KeyHash = idempotency.Sum("new")
		f.move(e, event.Pending, store.Change{Key: event.ClaimKey, Window: 20 * time.Millisecond})
		f.advance(time.Second)
		f.Eventually(func() bool { return f.holder("old") == nil }, 30*time.Second, 5*time.Millisecond)
		f.Equal(idempotency.Sum("new"), f.leaseOne(e).Event.KeyHash)
		f.NotNil(f.holder("new"))
	},

	"a-replayed-conflict-keeps-its-copies-out": func(f *fixture) {
		f.limits.History = 0
		conflict := f.event("k")
		conflict.KeyHash = conflict.ConflictHash()
		f.admit(conflict, false)
		f.kill(conflict, event.CauseConflict, event.KeepKey)
		f.move(f.started("k"), event.Triaging, store.Change{Forget: true})

		conflict.Cause = ""
		for _, state := range []event.State{event.Pending, event.Delivered} {
			f.move(conflict, state, store.Change{})
			f.Equal(conflict.ID.Serial(), f.admit(f.event("k"), true).Holder.Serial)
		}
	},

	"an-event-with-an-acknowledged-copy-is-not-forgotten": func(f *fixture) {
		alone, copied := f.started("alone"), f.started("copied")
		f.NotNil(f.admit(f.event("copied"), true).Holder)
		f.True(f.move(alone, event.Triaging, store.Change{Forget: true}).Forgotten)
		f.False(f.move(copied, event.Triaging, store.Change{Forget: true}).Forgotten)
		f.Nil(f.holder("alone"))
		f.Empty(f.keys(store.Query{Key: "alone"}))
		f.Equal([]string{"copied"}, f.keys(store.Query{State: event.Triaging}))
	},

	"decisions-outlive-their-events": func(f *fixture) {
		f.limits.History = 0
		var want []event.Review
		for _, key := range []string{"a", "b", "c"} {
			e := f.queued(key)
			review := event.Review{Serial: e.ID.Serial(), EventID: e.ID, Decision: event.Decision{Action: event.Discard, Who: key}}
			f.move(e, event.Discarded, store.Change{Review: &review})
			want = append([]event.Review{review}, want...)
		}
		got, err := f.store.Reviews(f.Context(), store.Query{Route: f.route, Limit: 2})
		f.NoError(err)
		f.Equal(want[:2], got)
		got, err = f.store.Reviews(f.Context(), store.Query{Route: f.route, Before: want[1].Serial, Limit: 2})
		f.NoError(err)
		f.Equal(want[2:], got)
	},

	"lists-page-and-filter": func(f *fixture) {
		a, b := f.queued("a"), f.queued("b")
		f.queued("c")
		f.kill(f.queued("d"), retrypolicy.CauseRejected, event.ReleaseKey)
		f.kill(f.queued("d"), retrypolicy.CauseExhausted, event.KeepKey)
		f.Equal([]string{"c", "b"}, f.keys(store.Query{State: event.Pending, Limit: 2}))
		f.Equal([]string{"a"}, f.keys(store.Query{State: event.Pending, Before: b.ID.Serial()}))
		f.Equal([]string{"c", "b"}, f.keys(store.Query{State: event.Pending, From: b.ID.Serial()}))
		f.Equal([]string{"d", "d"}, f.keys(store.Query{Key: "d"}))
		f.Equal([]string{"d"}, f.keys(store.Query{State: event.Dead, Cause: retrypolicy.CauseRejected}))
		f.Empty(f.keys(store.Query{State: event.Triaging}))
		stats := f.stats()
		f.Equal(map[retrypolicy.Cause]int64{retrypolicy.CauseRejected: 1, retrypolicy.CauseExhausted: 1}, stats.Causes)
		f.EqualValues(3, stats.Undelivered())
		f.Equal(f.now().Sub(a.ReceivedAt), stats.OldestDue)
	},
}
