package delivery

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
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

// cutTarget ends a move after its first write.
type cutTarget struct{ store.Target }

func (cutTarget) Apply(context.Context, store.Limits, store.Change) (store.Applied, error) {
	return store.Applied{}, errDown
}

// halfMove is a pending event in a file, and a Redis without history that it is to be moved to.
type halfMove struct {
	mover
	*require.Assertions
	ctx   context.Context
	route *Route
	redis *testkit.Redis
	event event.Event
	runs  int
}

func newHalfMove(t *testing.T, key string) *halfMove {
	t.Parallel()
	h := &halfMove{Assertions: require.New(t), ctx: t.Context(), route: NewRoute("r"), redis: testkit.StartRedis(t)}
	h.route.Limits.History = 0
	file := openFile(t)
	h.mover = mover{&Engine{Config: Config{Routes: map[string]*Route{"r": h.route}}}, file, h.openRedis(t, 0)}

	ev := newEvent(h.route, arrival(key, ""))
	_, err := file.Admit(h.ctx, h.route.Limits, store.Admission{Event: ev})
	h.NoError(err)
	ev, err = file.Get(h.ctx, ev.ID)
	h.NoError(err)
	h.event = *ev
	return h
}

func (h *halfMove) openRedis(t *testing.T, replicas int) store.Target {
	s, err := redisstore.Open(redisstore.Options{URL: h.redis.URL(), Replicas: replicas})
	h.NoError(err)
	t.Cleanup(func() { h.NoError(s.Close()) })
	return s
}

func (h *halfMove) deliverDue() {
	batch, err := h.to.Lease(h.ctx, h.route.Limits, store.Want{Route: "r", Token: event.NewToken(), Attempts: 1})
	h.NoError(err)
	for _, job := range batch.Jobs {
		h.runs++
		job.Event.State = event.Delivered
		_, err := h.to.Apply(h.ctx, h.route.Limits, next(h.route, job.Event, store.Never))
		h.NoError(err)
	}
}

// finish repeats the move, after which the event must have run once and left the file.
func (h *halfMove) finish() {
	h.NoError(h.moveEvent(h.ctx, h.event.ID))
	h.deliverDue()
	h.Equal(1, h.runs)
	_, err := h.from.Get(h.ctx, h.event.ID)
	h.ErrorIs(err, store.ErrNotFound)
}

func TestAnEventDeliveredDuringARepeatedMoveStaysDelivered(t *testing.T) {
	h := newHalfMove(t, "k")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.ErrorIs(mover{h.Engine, h.from, racedTarget{h.to, h.deliverDue}}.moveEvent(h.ctx, h.event.ID), store.ErrNotFound)
	h.finish()
}

func TestAnOriginalStaysIfAFailoverTakesItsCopy(t *testing.T) {
	h := newHalfMove(t, "k")
	h.Error(mover{h.Engine, h.from, cutTarget{h.to}}.moveEvent(h.ctx, h.event.ID))
	loseAll := func() { h.NoError(h.redis.Client().FlushAll(h.ctx).Err()) }
	h.ErrorIs(mover{h.Engine, h.from, racedTarget{h.to, loseAll}}.moveEvent(h.ctx, h.event.ID), store.ErrNotFound)
	h.finish()
}

func TestAnEventWithoutAKeyIsKnownToAMoveRepeatedMuchLater(t *testing.T) {
	h := newHalfMove(t, "")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.deliverDue()
	client := h.redis.Client()
	slots := client.Keys(h.ctx, "*:k:*").Val()
	h.Len(slots, 1)
	h.Greater(client.TTL(h.ctx, slots[0]).Val(), h.route.Window-time.Hour)
	h.finish()
}

func TestAnOriginalStaysUntilAReplicaHasItsCopy(t *testing.T) {
	h := newHalfMove(t, "k")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.Error(mover{h.Engine, h.from, h.openRedis(t, 1)}.moveEvent(h.ctx, h.event.ID))
	h.finish()
}

func TestAHalfMovedEventIsNotDecidedWithoutForce(t *testing.T) {
	h := newHalfMove(t, "k")
	h.Error(mover{h.Engine, h.from, cutTarget{h.to}}.moveEvent(h.ctx, h.event.ID))
	held, err := h.to.Get(h.ctx, h.event.ID)
	h.NoError(err)
	for _, action := range []event.Action{event.Approve, event.Discard} {
		h.ErrorContains(h.Permit(held, action, false), "half moved")
		h.NoError(h.Permit(held, action, true))
	}
	h.finish()
}
