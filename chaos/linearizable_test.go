package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
)

const clients, callsPerClient = 5, 300

var historyLimits = store.Limits{
	Lease: 30 * time.Second, MaxPending: 1 << 20, MaxDead: 1 << 20, MaxBytes: 1 << 30,
	History: 1 << 20, HistoryBytes: 1 << 30, Concurrency: modelConcurrency,
}

func TestStoresAreLinearizable(t *testing.T) {
	testkit.EachStore(t, func(t *testing.T, kind testkit.Store) {
		h := &history{t: t}
		var err error
		if kind.Redis == nil {
			h.store, err = filestore.Open(filestore.Options{Path: filepath.Join(t.TempDir(), "events.db"), Now: h.now})
		} else {
			h.store, err = redisstore.Open(redisstore.Options{URL: kind.Redis.URL(), Now: h.now})
		}
		require.NoError(t, err)
		defer h.store.Close()

		var running sync.WaitGroup
		for client := range clients {
			running.Go(func() { h.act(rand.New(rand.NewPCG(*seed, uint64(client)))) })
		}
		running.Wait()

		require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(storeModel, h.calls, testkit.Patience))
		require.True(t, has(h, func(c admitCall) bool { return c.holder != "" }), "a copy")
		require.True(t, has(h, func(c leaseCall) bool { return len(c.expired) > 0 }), "a takeover")
		require.True(t, has(h, func(c renewCall) bool { return c.stale }), "a late renewal")
		require.True(t, has(h, func(c applyCall) bool { return c.stale }), "a late result")
	})
}

func has[C call](h *history, match func(C) bool) bool {
	return slices.ContainsFunc(h.calls, func(op porcupine.Operation) bool {
		c, ok := op.Input.(C)
		return ok && match(c)
	})
}

// history records concurrent calls to a store, whose clock moves a second at each call and return.
type history struct {
	t     *testing.T
	store store.Store
	ticks atomic.Int64

	mu    sync.Mutex
	calls []porcupine.Operation
	// leases are shared and outlive their use, so that clients race with the same token.
	leases []*event.Event
}

func (h *history) now() time.Time { return time.Unix(2e9+h.ticks.Load(), 0) }

func (h *history) act(random *rand.Rand) {
	for range callsPerClient {
		h.mu.Lock()
		recent := h.leases[max(0, len(h.leases)-2*modelConcurrency):]
		h.mu.Unlock()

		began := h.ticks.Add(1)
		var c call
		var won []*event.Event
		switch choice := random.IntN(5); {
		case choice == 0:
			c, won = h.admit(fmt.Sprint(began/50, "-", random.IntN(3)), random.IntN(2) == 0)
		case choice <= 2 || len(recent) == 0:
			c, won = h.lease()
		case choice == 3:
			c = h.renew(pick(recent, random.Int()))
		default:
			c = h.apply(pick(recent, random.Int()), pick([]event.State{event.Pending, event.Delivered, event.Discarded}, random.Int()))
		}
		op := porcupine.Operation{Input: c, Call: began, Return: h.ticks.Add(1)}

		h.mu.Lock()
		h.calls, h.leases = append(h.calls, op), append(h.leases, won...)
		h.mu.Unlock()
	}
}

func (h *history) admit(key string, start bool) (c admitCall, won []*event.Event) {
	e := &event.Event{
		ID: event.NewID("r", h.now()), Envelope: event.Envelope{Key: key}, Body: []byte(key),
		Status: event.Status{State: event.Pending, Token: event.NewToken(), KeyHash: idempotency.Sum(key), Size: 1},
	}
	c = admitCall{serial: e.ID.Serial(), key: key, token: e.Token}
	admitted, err := h.store.Admit(h.t.Context(), historyLimits, store.Admission{Event: e, Start: start})
	assert.NoError(h.t, err)
	if admitted.Holder != nil {
		c.holder = admitted.Holder.Serial
	}
	if c.started = admitted.Started; c.started {
		won = append(won, e)
	}
	return c, won
}

func (h *history) lease() (c leaseCall, won []*event.Event) {
	c.token = event.NewToken()
	batch, err := h.store.Lease(h.t.Context(), historyLimits, store.Want{Route: "r", Token: c.token, Jobs: store.PerTask{event.AttemptTask: 2}})
	assert.NoError(h.t, err)
	for _, job := range batch.Jobs {
		if job.Expired {
			c.expired = append(c.expired, job.Event.ID.Serial())
		} else {
			c.fresh = append(c.fresh, job.Event.ID.Serial())
		}
		won = append(won, job.Event)
	}
	return c, won
}

func (h *history) renew(e *event.Event) renewCall {
	err := h.store.Renew(h.t.Context(), historyLimits, e.ID, e.Token)
	return renewCall{serial: e.ID.Serial(), token: e.Token, stale: h.stale(err)}
}

func (h *history) apply(e *event.Event, state event.State) applyCall {
	next := *e
	next.State, next.Token = state, event.NewToken()
	change := store.Change{Event: &next, Expect: e.Token, Window: 24 * time.Hour}
	if state.Finished() {
		change.Delay = event.Never
	}
	if state == event.Discarded {
		change.Key = event.ReleaseKey
	}
	_, err := h.store.Apply(h.t.Context(), historyLimits, change)
	return applyCall{serial: e.ID.Serial(), expect: e.Token, token: next.Token, state: state, stale: h.stale(err)}
}

func (h *history) stale(err error) bool {
	if errors.Is(err, store.ErrStale) {
		return true
	}
	assert.NoError(h.t, err)
	return false
}
