package redisstore

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/testkit"
)

var roomy = store.Limits{Lease: time.Minute, MaxPending: 100, MaxBytes: 100, Concurrency: 2, History: 10, HistoryBytes: 100}

// together makes the calls the steps of one script, in their order.
func together(t *testing.T, s *Store, calls ...func()) {
	l := &lane{busy: true}
	s.writes.lanes.Store(ownHome("r"), l)
	var callers sync.WaitGroup
	for i, call := range calls {
		callers.Go(call)
		testkit.Within(t, 10*time.Second, "the call waits", func() bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			return len(l.waiting) > i
		})
	}
	s.writes.drain(l, s.key(ownHome("r"), "barrier"))
	callers.Wait()
}

func arrival(key string) *event.Event {
	return &event.Event{ID: event.NewID("r", time.Now()), Status: event.Status{State: event.Pending, Token: event.NewToken(), KeyHash: idempotency.Sum(key)}}
}

// admitting wants the event to be "started", "queued", held by the event with the given serial, or refused with the given words.
func admitting(t *testing.T, s *Store, e *event.Event, want string) func() {
	return func() {
		got := "queued"
		switch admitted, err := s.Admit(context.Background(), roomy, store.Admission{Event: e, Start: true}); {
		case err != nil:
			got = err.Error()
		case admitted.Holder != nil:
			got = admitted.Holder.Serial
		case admitted.Started:
			got = "started"
		}
		assert.Contains(t, got, want)
	}
}

func TestMergedStepsSeeEachOther(t *testing.T) {
	s := open(t, Options{URL: testkit.StartRedis(t).URL()})
	a, b, c := arrival("a"), arrival("b"), arrival("c")
	together(t, s, admitting(t, s, a, "started"), admitting(t, s, arrival("a"), a.ID.Serial()), admitting(t, s, a, "started"),
		admitting(t, s, b, "started"), admitting(t, s, c, "queued"))

	applying := func(e *event.Event, state event.State, key string, action event.KeyAction, want error) func() {
		next := *e
		next.State, next.KeyHash, next.Token = state, idempotency.Sum(key), event.NewToken()
		return func() {
			_, err := s.Apply(t.Context(), roomy, store.Change{Event: &next, Expect: e.Token, Key: action, Delay: event.Never, Window: time.Hour})
			assert.ErrorIs(t, err, want)
		}
	}
	together(t, s,
		applying(b, event.Pending, "a", event.ClaimKey, store.ErrKeyTaken),
		applying(a, event.Dead, "a", event.ReleaseKey, nil),
		applying(a, event.Delivered, "a", event.KeepKey, store.ErrStale),
		applying(b, event.Delivered, "a", event.ClaimKey, nil),
		applying(c, event.Pending, "a", event.ClaimKey, store.ErrKeyTaken))
	stats, err := s.Stats(t.Context(), "r")
	require.NoError(t, err)
	for state, want := range map[event.State]int64{event.Dead: 1, event.Delivered: 1, event.Pending: 1, event.Delivering: 0} {
		assert.Equal(t, want, stats.States[state], state)
	}
}

func TestLookupsThatWaitTogetherGetTheirOwnHolders(t *testing.T) {
	s := open(t, Options{URL: testkit.StartRedis(t).URL()})
	a, b := arrival("a"), arrival("b")
	together(t, s, admitting(t, s, a, "started"), admitting(t, s, b, "started"))
	finding := func(key, serial string) func() {
		return func() {
			holder, err := s.Holder(t.Context(), "r", idempotency.Sum(key))
			assert.NoError(t, err)
			assert.Equal(t, serial, cmp.Or(holder, new(event.Holder)).Serial)
		}
	}
	s.lookups = s.writes
	together(t, s, finding("b", b.ID.Serial()), finding("free", ""), finding("a", a.ID.Serial()))
}

func TestAFullRedisAnswersTheCopiesAmongNewEvents(t *testing.T) {
	s := open(t, Options{URL: testkit.StartRedis(t).URL()})
	first := arrival("a")
	admitting(t, s, first, "started")()
	require.NoError(t, s.client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	together(t, s, admitting(t, s, arrival("a"), first.ID.Serial()), admitting(t, s, arrival("b"), "OOM"), admitting(t, s, arrival("a"), first.ID.Serial()))
	holder, err := s.Holder(t.Context(), "r", idempotency.Sum("b"))
	require.NoError(t, err)
	require.Nil(t, holder)
}

func TestCallsThatWaitTogetherKeepTheirOwnLimits(t *testing.T) {
	s := open(t, Options{URL: testkit.StartRedis(t).URL()})
	tight := roomy
	tight.MaxPending = 1
	together(t, s, admitting(t, s, arrival("a"), "started"), func() {
		_, err := s.Admit(t.Context(), tight, store.Admission{Event: arrival("b")})
		assert.ErrorIs(t, err, store.ErrFull)
	}, admitting(t, s, arrival("c"), "started"))
}
