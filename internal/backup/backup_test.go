package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

// busyStore does other work once, just after the first page of events has been read. That page has only the newest.
type busyStore struct {
	store.Store
	meanwhile func()
}

func (s *busyStore) List(ctx context.Context, q store.Query) ([]*event.Event, error) {
	if work := s.meanwhile; work != nil {
		s.meanwhile, q.Limit = nil, 1
		defer work()
	}
	return s.Store.List(ctx, q)
}

func take(r *workertest.Rig, meanwhile func()) []byte {
	var out bytes.Buffer
	r.NoError(Archiver{Store: &busyStore{r.Client, meanwhile}, Routes: r.Routes}.Write(r.Context(), &out))
	return out.Bytes()
}

func restoreInto(r *workertest.Rig, to store.Store, data []byte) error {
	file, err := Open(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		_, err = Archiver{Store: to, Routes: r.Routes, Restoring: new(sync.Mutex)}.Restore(r.Context(), file)
	}
	return err
}

func restored(r *workertest.Rig, meanwhile func()) store.Store {
	to := workertest.OpenFile(r.T)
	r.NoError(restoreInto(r, to, take(r, meanwhile)))
	return to
}

func apply(r *workertest.Rig, t event.Transition) {
	_, err := r.Client.Apply(r.Context(), r.Route.Limits, r.Route.Change(t))
	r.NoError(err)
}

func lease(r *workertest.Rig, from store.Store) (events []*event.Event) {
	batch, err := from.Lease(r.Context(), r.Route.Limits, store.Want{Route: "r", Token: event.NewToken(), Jobs: store.PerTask{event.AttemptTask: 100}})
	r.NoError(err)
	for _, job := range batch.Jobs {
		events = append(events, job.Event)
	}
	return events
}

func holder(r *workertest.Rig, in store.Store, key string) *event.Holder {
	h, err := in.Holder(r.Context(), "r", idempotency.Sum(key))
	r.NoError(err)
	return h
}

func inGroup(r *workertest.Rig, key string, gathers bool) event.ID {
	time.Sleep(time.Millisecond)
	ev := workertest.NewEvent(key)
	ev.Turn = event.Turn{Group: idempotency.Sum("group"), Gathers: gathers}
	return r.Admit(ev)
}

func TestAnEventThatIsDeliveredDuringTheBackupDoesNotRunAgain(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		id := r.Admit(workertest.NewEvent("k"))
		to := restored(r, func() { apply(r, event.Deliver(*r.Get(id))) })
		r.Empty(lease(r, to))
		r.True(holder(r, to, "k").Delivered)
	})
}

func TestAnEventThatBeginsToRunDuringTheBackupMayHaveRun(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.Policy.AtMostOnce = true
		id := r.Admit(workertest.NewEvent("k"))
		to := restored(r, func() { apply(r, event.FollowAnswered(*lease(r, r.Client)[0], time.Now())) })
		ev, err := to.Get(r.Context(), id)
		r.NoError(err)
		r.Equal(retrypolicy.CauseMayHaveRun, ev.Cause)
	})
}

func TestAnOldDeliveryDoesNotSupersedeANewerLetter(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		apply(r, event.Deliver(*r.Get(r.Admit(workertest.NewEvent("k")))))
		time.Sleep(2 * r.Route.Window)
		id := r.Admit(workertest.Dead("k"))
		letter, err := restored(r, nil).Get(r.Context(), id)
		r.NoError(err)
		r.False(letter.Superseded)
	})
}

func TestAKeyComesOnlyWithItsEvent(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Admit(workertest.NewEvent("released"))
		to := restored(r, func() {
			apply(r, event.GiveUp(*lease(r, r.Client)[0], retrypolicy.CauseUnrouted))
			time.Sleep(time.Millisecond)
			r.Admit(workertest.NewEvent("late"))
		})
		r.Nil(holder(r, r.Client, "released"))
		r.NotNil(holder(r, to, "released"), "it is restored as pending, so its copies must not run")
		r.Nil(holder(r, to, "late"), "its sender's next copy must be taken")
		r.Len(lease(r, to), 1)
	})
}

func TestABatchThatIsMadeDuringTheBackupIsDeliveredOnce(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.Limits.Gather = store.Gathering{MaxEvents: 3, MaxBytes: 1 << 20}
		r.Route.Policy.Base = 0
		first, second := inGroup(r, "first", true), inGroup(r, "second", true)
		var (
			batch *event.Event
			late  event.ID
		)
		to := restored(r, func() {
			time.Sleep(time.Second)
			late = inGroup(r, "late", true)
			members := []*event.Event{lease(r, r.Client)[0], r.Get(second), r.Get(late)}
			batch = event.NewBatch(event.NewID("r", time.Now()), event.Envelope{}, []byte("all"), members, time.Now())
			sealing := store.Sealing{Batch: batch}
			for _, member := range members {
				sealing.Members = append(sealing.Members, r.Route.Change(event.Gather(*member, batch.ID)))
			}
			r.NoError(r.Client.Seal(r.Context(), r.Route.Limits, sealing))
		})
		time.Sleep(time.Minute)
		due := lease(r, to)
		r.Len(due, 1)
		r.Equal(batch.ID, due[0].ID)
		_, err := to.Apply(r.Context(), r.Route.Limits, r.Route.Change(event.Deliver(*due[0])))
		r.NoError(err)
		for _, id := range []event.ID{first, second, late} {
			member, err := to.Get(r.Context(), id)
			r.NoError(err)
			r.Equal(event.Delivered, member.State)
			r.True(holder(r, to, member.Key).Delivered)
		}
	})
}

// failingStore takes so many changes.
type failingStore struct {
	store.Store
	left chan struct{}
}

func (s failingStore) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	select {
	case s.left <- struct{}{}:
		return s.Store.Apply(ctx, l, c)
	default:
		return store.Applied{}, errors.New("the store is down")
	}
}

func TestARestoreThatIsCutOffGoesOnAndKeepsALineInOrder(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var want, got []event.ID
		for i := range 50 {
			want = append(want, inGroup(r, fmt.Sprint(i), false))
		}
		r.Route.Limits.History = 0
		data, to := take(r, nil), workertest.OpenFile(r.T)
		drain := func() {
			for due := lease(r, to); len(due) > 0; due = lease(r, to) {
				got = append(got, due[0].ID)
				_, err := to.Apply(r.Context(), r.Route.Limits, r.Route.Change(event.Deliver(*due[0])))
				r.NoError(err)
			}
		}
		r.ErrorContains(restoreInto(r, failingStore{to, make(chan struct{}, 40)}, data), "run again with the same backup")
		r.ErrorIs(Archiver{Store: to}.Write(r.Context(), io.Discard), errRestoring)
		// One that a person ends meanwhile stays ended, though nothing of it is left.
		pending, err := to.List(r.Context(), store.Query{Route: "r", State: event.Pending, Limit: 1})
		r.NoError(err)
		_, err = to.Apply(r.Context(), r.Route.Limits, r.Route.Change(event.Decide(*pending[0], event.Decision{Action: event.Erase})))
		r.NoError(err)
		want = slices.DeleteFunc(want, func(id event.ID) bool { return id == pending[0].ID })
		drain()
		time.Sleep(time.Second)
		r.ErrorIs(restoreInto(r, to, take(r, nil)), errNotEmpty)
		r.NoError(restoreInto(r, to, data))
		drain()
		r.Equal(want, got)
		r.ErrorIs(restoreInto(r, to, data), errNotEmpty)
	})
}

func TestACutOrChangedBackupIsRefusedWhole(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Admit(workertest.NewEvent("k"))
		data, to := take(r, nil), workertest.OpenFile(r.T)
		for i := range data {
			changed := bytes.Clone(data)
			changed[i] ^= 1
			r.Error(restoreInto(r, to, changed), i)
			r.Error(restoreInto(r, to, data[:i]), i)
		}
		r.ErrorContains(restoreInto(r, to, bytes.Replace(data, []byte("backup 1"), []byte("backup 2"), 1)), "upgrade hookguard")
		routes, err := to.Routes(r.Context())
		r.NoError(err)
		r.Empty(routes)
	})
}
