package monitor

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

type countingStore struct {
	store.Store
	loads, registrations atomic.Int64
}

func (s *countingStore) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	s.loads.Add(1)
	return s.Store.Load(ctx, key)
}

func (s *countingStore) Register(ctx context.Context, route string) error {
	s.registrations.Add(1)
	return s.Store.Register(ctx, route)
}

func TestAnIdleRouteCostsOneRecordARound(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		const routes, rounds = 20, int64(retellAfter / roundInterval)
		counted := &countingStore{Store: r.Client.Store}
		r.Client.Store = counted
		for n := range routes - 1 {
			idle := route.New(fmt.Sprint("idle", n))
			idle.SecretTags, r.Routes[idle.Name] = []string{idle.Name}, idle
		}
		m, _ := start(r, nil)
		workertest.Pass(2*roundInterval + time.Second/2)
		counted.loads.Store(0)
		counted.registrations.Store(0)
		workertest.Pass(retellAfter)
		r.Equal(rounds, counted.registrations.Load())
		// Once a minute each route tells of its secrets, and the outbox is read for all conditions. Its sender polls each second.
		r.LessOrEqual(counted.loads.Load(), routes*rounds+routes+1+60)

		m.Meter().CountMatch("idle0")
		workertest.Pass(roundInterval)
		uses, err := (&Monitor{Client: r.Client, Routes: r.Routes, Memory: new(Memory)}).Meter().Secrets(r.Context(), "idle0")
		r.NoError(err)
		r.NotNil(uses[0].LastMatch, "another instance hears of a match within a round")
	})
}

func TestAConditionThatAnotherInstanceBeganIsEnded(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		_, inbox := start(r, nil)
		workertest.Pass(time.Second)
		other := alert.NewAlerter(r.Client, new(alert.Memory), alert.Config{Channels: inbox.Channels()})
		r.NoError(other.SetCondition(r.Context(), alert.Alert{Route: "r", Cause: "error_rate"}, true))
		workertest.Pass(2 * retellAfter)
		r.Equal([]string{"error_rate", "error_rate ended"}, inbox.Take())
	})
}
