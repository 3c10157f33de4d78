package monitor

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// cluster can lose the shard that has the route "lost", the list of routes and the records.
type cluster struct {
	store.Store
	down atomic.Bool
}

func (c *cluster) reach(ctx context.Context) error {
	if !c.down.Load() {
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}

func (c *cluster) Routes(ctx context.Context) ([]string, error) { return nil, c.reach(ctx) }

func (c *cluster) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	if err := c.reach(ctx); err != nil {
		return "", err
	}
	return c.Store.Load(ctx, key)
}

func (c *cluster) Stats(ctx context.Context, route string) (store.Stats, error) {
	if route == "lost" {
		return store.Stats{}, c.reach(ctx)
	}
	return c.Store.Stats(ctx, route)
}

func start(r *workertest.Rig, files func() []store.Damage) (*Monitor, *workertest.Inbox) {
	inbox := new(workertest.Inbox)
	m := &Monitor{Client: r.Client, Routes: r.Routes, Alerts: r.Alerter(inbox), Memory: new(Memory), Thresholds: DefaultThresholds(), Files: files}
	r.Pool.Group.Go(m.Run)
	return m, inbox
}

func TestALostShardSilencesNoConditionAndRepeatsNone(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		shards := &cluster{Store: r.Client.Store}
		r.Client.Store, r.Routes["lost"], r.Route.DeadAlertAt = shards, route.New("lost"), 0
		r.Admit(workertest.Dead("before"))
		m, inbox := start(r, nil)
		workertest.Pass(3 * time.Minute)
		r.Equal([]string{"dead_letters"}, inbox.Take())

		shards.down.Store(true)
		for range minAttempts {
			m.Meter().CountAttempt("r", false, time.Second)
		}
		workertest.Pass(3 * time.Minute)
		r.True(slices.ContainsFunc(inbox.Alerts(), func(a alert.Alert) bool { return a.Route == "lost" }))
		r.ElementsMatch([]string{"store_unreachable", "store_unreachable", "error_rate"}, inbox.Take())
		r.Contains(m.Gauges().Stats, "r")

		shards.down.Store(false)
		workertest.Pass(10 * time.Minute)
		r.ElementsMatch([]string{"store_unreachable ended", "store_unreachable ended", "error_rate ended"}, inbox.Take())
	})
}

func TestAnUnusableFileAlertsAtOnce(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var unusable atomic.Pointer[store.DamageError]
		unusable.Store(&store.DamageError{Path: "spool.db", What: "it is cut off"})
		_, inbox := start(r, func() []store.Damage { return []store.Damage{{Path: "events.db"}, {Unusable: unusable.Load()}} })
		workertest.Pass(time.Second)
		r.Contains(inbox.Alerts()[0].Error, "spool.db is damaged: it is cut off")
		unusable.Store(nil)
		workertest.Pass(time.Minute)
		r.Equal([]string{"store_damaged", "store_damaged ended"}, inbox.Take())
	})
}
