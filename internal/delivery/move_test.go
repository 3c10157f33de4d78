package delivery

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
)

// racedTarget lets other work in after each look at a holder.
type racedTarget struct {
	store.Target
	meanwhile func()
}

func (r racedTarget) Holder(ctx context.Context, route string, slot idempotency.Digest) (*event.Holder, error) {
	defer r.meanwhile()
	return r.Target.Holder(ctx, route, slot)
}

func TestARepeatedMoveDoesNotBringBackADeliveredEvent(t *testing.T) {
	ctx, r := t.Context(), NewRoute("r")
	r.Limits.History = 0
	file, err := filestore.Open(filestore.Options{Path: filepath.Join(t.TempDir(), "events.db")})
	require.NoError(t, err)
	defer file.Close()
	url := testkit.StartRedis(t).URL()
	redis, err := redisstore.Open(redisstore.Options{URL: url})
	require.NoError(t, err)
	defer redis.Close()
	runs := 0
	deliverDue := func() {
		batch, err := redis.Lease(ctx, r.Limits, store.Want{Route: r.Name, Token: event.NewToken(), Attempts: 1})
		require.NoError(t, err)
		for _, job := range batch.Jobs {
			runs++
			job.Event.State = event.Delivered
			_, err := redis.Apply(ctx, r.Limits, next(r, job.Event, store.Never))
			require.NoError(t, err)
		}
	}
	m := mover{&Engine{Config: Config{Routes: map[string]*Route{r.Name: r}}}, file, racedTarget{redis, deliverDue}}

	ev := newEvent(r, arrival("k", ""))
	_, err = file.Admit(ctx, r.Limits, store.Admission{Event: ev})
	require.NoError(t, err)
	original, err := file.Get(ctx, ev.ID)
	require.NoError(t, err)
	require.NoError(t, m.restore(ctx, r, *original, nil)) // a move that ended before it deleted the original

	unreplicated, err := redisstore.Open(redisstore.Options{URL: url, Replicas: 1})
	require.NoError(t, err)
	defer unreplicated.Close()
	require.Error(t, mover{m.Engine, file, unreplicated}.moveEvent(ctx, ev.ID), "the original stays until a replica has its copy")

	require.NoError(t, m.moveEvent(ctx, ev.ID))
	deliverDue()
	require.Equal(t, 1, runs)
	_, err = file.Get(ctx, ev.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
}
