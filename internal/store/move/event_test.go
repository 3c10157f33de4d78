package move

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// racedTarget lets other work in after each look at a holder.
type racedTarget struct {
	store.Store
	meanwhile func()
}

func (r racedTarget) Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error) {
	defer r.meanwhile()
	return r.Store.Holder(ctx, route, key)
}

// cutTarget ends a move after its first write.
type cutTarget struct{ store.Store }

func (cutTarget) Apply(context.Context, store.Limits, store.Change) (store.Applied, error) {
	return store.Applied{}, errors.New("the store is down")
}

// halfMove is a pending event in a file, and a Redis without history that it is to be moved to.
type halfMove struct {
	eventMover
	*require.Assertions
	ctx   context.Context
	route *route.Route
	redis *testkit.Redis
	event event.Event
	runs  int
}

func newHalfMove(t *testing.T, key string) *halfMove {
	t.Parallel()
	h := &halfMove{Assertions: require.New(t), ctx: t.Context(), route: route.New("r"), redis: testkit.StartRedis(t)}
	h.route.Limits.History = 0
	file := workertest.OpenFile(t)
	h.eventMover = eventMover{file, h.openRedis(t, 0), route.Table{"r": h.route}}

	ev := workertest.NewEvent(key)
	_, err := file.Admit(h.ctx, h.route.Limits, store.Admission{Event: ev})
	h.NoError(err)
	ev, err = file.Get(h.ctx, ev.ID)
	h.NoError(err)
	h.event = *ev
	return h
}

func (h *halfMove) openRedis(t *testing.T, replicas int) store.Store {
	s, err := redisstore.Open(redisstore.Options{URL: h.redis.URL(), Replicas: replicas})
	h.NoError(err)
	t.Cleanup(func() { h.NoError(s.Close()) })
	return s
}

func (h *halfMove) deliverDue() {
	batch, err := h.to.Lease(h.ctx, h.route.Limits, store.Want{Route: "r", Token: event.NewToken(), Jobs: store.PerTask{event.AttemptTask: 1}})
	h.NoError(err)
	for _, job := range batch.Jobs {
		h.runs++
		_, err := h.to.Apply(h.ctx, h.route.Limits, h.route.Change(event.Deliver(*job.Event)))
		h.NoError(err)
	}
}

// finish repeats the move, after which the event must have run once and left the file.
func (h *halfMove) finish() {
	h.NoError(h.move(h.ctx, h.event.ID))
	h.deliverDue()
	h.Equal(1, h.runs)
	_, err := h.from.Get(h.ctx, h.event.ID)
	h.ErrorIs(err, store.ErrNotFound)
}

func TestAnEventDeliveredDuringARepeatedMoveStaysDelivered(t *testing.T) {
	h := newHalfMove(t, "k")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.ErrorIs(eventMover{h.from, racedTarget{h.to, h.deliverDue}, h.routes}.move(h.ctx, h.event.ID), store.ErrNotFound)
	h.finish()
}

func TestAnOriginalStaysIfAFailoverTakesItsCopy(t *testing.T) {
	h := newHalfMove(t, "k")
	h.Error(eventMover{h.from, cutTarget{h.to}, h.routes}.move(h.ctx, h.event.ID))
	loseAll := func() { h.NoError(h.redis.Client().FlushAll(h.ctx).Err()) }
	h.ErrorIs(eventMover{h.from, racedTarget{h.to, loseAll}, h.routes}.move(h.ctx, h.event.ID), store.ErrNotFound)
	h.finish()
}

func TestAnEventWithoutAKeyIsKnownToAMoveRepeatedMuchLater(t *testing.T) {
	h := newHalfMove(t, "")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.deliverDue()
	client := h.redis.Client()
	keys := client.Keys(h.ctx, "*:k:*").Val()
	h.Len(keys, 1)
	h.Greater(client.TTL(h.ctx, keys[0]).Val(), h.route.Window-time.Hour)
	h.finish()
}

func TestAnOriginalStaysUntilAReplicaHasItsCopy(t *testing.T) {
	h := newHalfMove(t, "k")
	h.NoError(h.restore(h.ctx, h.route, h.event))
	h.Error(eventMover{h.from, h.openRedis(t, 1), h.routes}.move(h.ctx, h.event.ID))
	h.finish()
}

func TestAHalfMovedEventIsNotDecidedWithoutForce(t *testing.T) {
	h := newHalfMove(t, "k")
	h.Error(eventMover{h.from, cutTarget{h.to}, h.routes}.move(h.ctx, h.event.ID))
	held, err := h.to.Get(h.ctx, h.event.ID)
	h.NoError(err)
	people := operator.Operator{Routes: h.routes}
	for _, action := range []event.Action{event.Approve, event.Discard} {
		h.ErrorContains(people.Permit(held, event.Decision{Action: action}, false), "half moved")
		h.NoError(people.Permit(held, event.Decision{Action: action}, true))
	}
	h.finish()
}

func TestADamagedEventThatNeverRanFreesItsKeyInTheNewStore(t *testing.T) {
	h := newHalfMove(t, "k")
	h.event.Damage = event.DamagedBody
	h.NoError(h.restore(h.ctx, h.route, h.event))
	moved, err := h.to.Get(h.ctx, h.event.ID)
	h.NoError(err)
	h.True(moved.Cause == event.CauseCorrupt && moved.Damage.Unsendable())
	holder, err := h.to.Holder(h.ctx, "r", h.event.KeyHash)
	h.NoError(err)
	h.Nil(holder)
}

func TestAMoveThatWasGivenUpLeavesNoKeyTakenForGood(t *testing.T) {
	h := newHalfMove(t, "k")
	m := mover{Store: Begin(NewSource(h.from), h.to), stopping: h.ctx, events: h.eventMover, transfers: store.NewTransfers()}
	holder := func() *event.Holder {
		holder, err := h.to.Holder(h.ctx, "r", h.event.KeyHash)
		h.NoError(err)
		return holder
	}
	h.NoError(m.moveExpiring("r"))
	h.Nil(holder(), "the key goes with its event")
	h.Error(eventMover{h.from, cutTarget{h.to}, h.routes}.move(h.ctx, h.event.ID))
	h.False(holder().Delivered)

	_, err := h.from.Apply(h.ctx, h.route.Limits, h.route.Change(event.Deliver(h.event)))
	h.NoError(err)
	h.NoError(m.moveAll())
	h.True(holder().Delivered)
}

func TestAKeyClaimedBetweenTwoMovesComesAlong(t *testing.T) {
	h := newHalfMove(t, "k")
	_, err := h.to.Admit(h.ctx, h.route.Limits, store.Admission{Event: event.Park(h.event).Event, NoClaim: true})
	h.NoError(err)
	h.NoError(h.move(h.ctx, h.event.ID))
	holder, err := h.to.Holder(h.ctx, "r", h.event.KeyHash)
	h.NoError(err)
	h.NotNil(holder)
}

func TestACopyThatArrivesDuringTheMoveDoesNotRunToo(t *testing.T) {
	h := newHalfMove(t, "k")
	admitCopy := func() {
		_, err := h.to.Admit(h.ctx, h.route.Limits, store.Admission{Event: workertest.NewEvent("k")})
		h.NoError(err)
	}
	h.NoError(eventMover{h.from, racedTarget{h.to, admitCopy}, h.routes}.move(h.ctx, h.event.ID))
	h.deliverDue()
	h.deliverDue()
	h.Equal(1, h.runs)
}
