package move

import (
	"context"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

// target returns a second file in the place of Redis.
func target(r *workertest.Rig) store.Store { return workertest.OpenFile(r.T) }

func admit(r *workertest.Rig, s store.Store) (store.Admitted, error) {
	ctx, cancel := context.WithTimeout(r.Context(), store.Timeout)
	defer cancel()
	return s.Admit(ctx, r.Route.Limits, store.Admission{Event: workertest.NewEvent("k")})
}

func TestAStoreThatIsBeingMovedTakesNoPauseAndNoKey(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file := NewSource(workertest.OpenFile(r.T))
		Begin(file, target(r))
		r.ErrorIs(file.SetPaused(r.Context(), "r", event.Path{}, true), ErrMoving)
		_, err := admit(r, file)
		r.ErrorIs(err, ErrMoving)
		_, err = file.Swap(r.Context(), store.Swap{New: "seen", TTL: time.Hour, Claim: true})
		r.ErrorIs(err, ErrMoving)
	})
}

func TestAKeyIsFoundBeforeAndAfterItHasMoved(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file, to := workertest.OpenFile(r.T), target(r)
		moving := Begin(NewSource(file), to)
		for _, s := range []store.Store{file, to} {
			ev := workertest.NewEvent("k")
			_, err := s.Admit(r.Context(), r.Route.Limits, store.Admission{Event: ev})
			r.NoError(err)
			holder, err := moving.Holder(r.Context(), "r", ev.KeyHash)
			r.NoError(err)
			r.NotNil(holder)
			r.Equal(ev.ID.Serial(), holder.Serial)
		}
	})
}

func TestACumulativeRecordGoesOnFromTheFiles(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		count := func(s store.Records) int {
			n, err := store.Update(r.Context(), store.Cumulative{Records: s}, idempotency.Sum("n"), time.Hour, func(n *int) bool { *n += 5; return true })
			r.NoError(err)
			return n
		}
		file := NewSource(workertest.OpenFile(r.T))
		count(file)
		count(file)
		r.Equal(15, count(Begin(file, target(r))))
	})
}

func TestAnEventThatClaimsNoKeyIsStoredDuringAMove(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file, to, ev := workertest.OpenFile(r.T), target(r), workertest.NewEvent("k")
		r.DamageKey(file, ev.KeyHash)
		_, err := Begin(NewSource(file), to).Admit(r.Context(), r.Route.Limits, store.Admission{Event: ev, NoClaim: true})
		r.NoError(err)
		_, err = to.Get(r.Context(), ev.ID)
		r.NoError(err)
	})
}

func TestASenderDoesNotWaitLongForAPauseToBeCopied(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file := NewSource(workertest.OpenFile(r.T))
		moving := Begin(file, target(r))
		r.True(file.pausing.TryAcquire(1))
		began := time.Now()
		_, err := admit(r, moving)
		r.Error(err)
		r.Less(time.Since(began), 3*time.Second)
	})
}

func TestAfterAReloadBackOnlyTheFileTakesKeys(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file := NewSource(workertest.OpenFile(r.T))
		moving := Begin(file, target(r))
		defer file.Use()()
		moving.Stop()
		_, err := admit(r, moving)
		r.ErrorIs(err, errBackOnFile)
		_, err = admit(r, file)
		r.NoError(err)
	})
}

func TestAnEventWhoseCopyWasAcknowledgedDuringAMoveIsNotForgotten(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		file, ev := NewSource(workertest.OpenFile(r.T)), workertest.NewEvent("k")
		_, err := file.Admit(r.Context(), r.Route.Limits, store.Admission{Event: ev, Start: true})
		r.NoError(err)
		admitted, err := admit(r, Begin(file, target(r)))
		r.NoError(err)
		r.Equal(ev.ID.Serial(), admitted.Holder.Serial)

		ev.Status = ev.Started()
		c := r.Route.Change(event.GiveUp(*ev, retrypolicy.CauseRejected))
		c.Forget = true
		applied, err := file.Apply(r.Context(), r.Route.Limits, c)
		r.NoError(err)
		r.False(applied.Forgotten)
	})
}
