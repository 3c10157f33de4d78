package operator

import (
	"strings"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func newEraser(r *workertest.Rig) Eraser {
	return NewEraser(&Operator{Client: r.Client, Routes: r.Routes}, alert.NewAlerter(r.Client, new(alert.Memory), alert.Config{}))
}

func erase(r *workertest.Rig, ev *event.Event) error {
	_, err := newEraser(r).Erase(r.Context(), ev, event.Decision{Action: event.Erase})
	return err
}

func replay(r *workertest.Rig, id event.ID) {
	_, err := newEraser(r).whole.Decide(r.Context(), id, event.Decision{Action: event.Replay}, true)
	r.NoError(err)
}

// deliverInABatch returns a member as it was before, and its batch.
func deliverInABatch(r *workertest.Rig) (*event.Event, event.ID) {
	r.Route.Limits.Gather = store.Gathering{MaxEvents: 1, MaxBytes: 1 << 20}
	member := workertest.NewEvent("member")
	member.Turn = event.Turn{Group: idempotency.Sum("group"), Gathers: true}
	r.Admit(member)
	leased, err := r.Client.Lease(r.Context(), r.Route.Limits, store.Want{Route: "r", Token: "t", Jobs: store.PerTask{event.AttemptTask: 1}})
	r.NoError(err)
	first := leased.Jobs[0].Event
	batch := event.NewBatch(event.NewID("r", time.Now()), event.Envelope{}, first.Body, []*event.Event{first}, time.Now())
	r.NoError(r.Client.Seal(r.Context(), r.Route.Limits, store.Sealing{Batch: batch, Members: []store.Change{r.Route.Change(event.Gather(*first, batch.ID))}}))
	r.True(r.Client.Save(r.Route, event.Deliver(*batch)))
	return member, batch.ID
}

func TestAnErasureReachesABatchThatWasMadeSinceItsMemberWasRead(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		member, batch := deliverInABatch(r)
		r.NoError(erase(r, member))
		r.Empty(r.Get(batch).Body)
	})
}

func TestAnErasureReachesTheBatchOfAMemberThatWasReplayed(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		member, batch := deliverInABatch(r)
		replay(r, member.ID)
		r.NoError(erase(r, r.Get(member.ID)))
		r.Empty(r.Get(batch).Body)
	})
}

func TestErasingAMemberDoesNotEndItsReplayedBatch(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		member, batch := deliverInABatch(r)
		replay(r, batch)
		r.ErrorContains(erase(r, r.Get(member.ID)), "is not finished")
		r.Equal(event.Pending, r.Get(batch).State)
	})
}

func TestAnErasurePastTheHistoryReachesCopiesAndConflicts(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		key := strings.Repeat("long", 20)
		r.Route.Limits.History, r.Routes["r.b"] = 0, r.Route.Branch("b")
		first, copied, conflict := workertest.NewEvent(key), workertest.Dead(key), workertest.NewEvent(key)
		copied.ID, copied.Progress.Links.CopyOf = first.ID.Plus("r.b", 1), first.ID
		conflict.Progress.Comparison = &readable.Comparison{}
		r.Admit(first)
		r.Admit(copied)
		r.Admit(event.AsConflict(*conflict, first.ID).Event)
		r.True(r.Client.Save(r.Route, event.Deliver(*first)))

		remembered, err := store.GetOrRecall(r.Context(), r.Client, first.ID, "")
		r.NoError(err)
		r.NoError(erase(r, remembered))
		r.Empty(r.Get(copied.ID).Body)
		r.Nil(r.Get(conflict.ID).Progress.Comparison)
		r.Equal(event.Dead, r.Get(conflict.ID).State)
	})
}
