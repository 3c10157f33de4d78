package worker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func TestAnEventIsNotSentOnALeaseThatWasLostMeanwhile(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var sent atomic.Int32
		r.Pool.Handlers[event.AttemptTask] = func(*route.Route, store.Job) { sent.Add(1) }
		ev := workertest.NewEvent("k")
		r.Admit(ev)
		batch, err := r.Client.Lease(r.Context(), r.Route.Limits, store.Want{Route: "r", Token: "frozen", Jobs: store.PerTask{event.AttemptTask: 1}})
		r.NoError(err)
		job := batch.Jobs[0]
		job.Asked = time.Now()
		workertest.Pass(r.Route.Limits.Lease)
		r.Pool.Start(r.Route, job)
		workertest.Pass(0)
		r.EqualValues(1, sent.Load(), "nobody has taken over")

		r.True(r.Client.Save(r.Route, event.Deliver(*job.Event)))
		r.Pool.Start(r.Route, job)
		workertest.Pass(0)
		r.EqualValues(1, sent.Load())
	})
}

func TestOnFailureIsNotCalledOnALeaseThatWasLostMeanwhile(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		started, ev := work(r, event.OnFailureTask, 0), workertest.NewEvent("k")
		r.Admit(ev)
		ev.State, ev.Progress.Alerted, ev.Token = event.Dead, true, "stale"
		r.Pool.Start(r.Route, store.Job{Event: ev, Task: event.OnFailureTask, Asked: time.Now().Add(-r.Route.Limits.Lease)})
		workertest.Pass(0)
		r.Zero(started.Load())
	})
}

// lateYes answers its first renewal after the lease has run out, and refuses the others.
type lateYes struct {
	store.Store
	asked bool
}

func (s *lateYes) Renew(_ context.Context, l store.Limits, _ event.ID, _ string) error {
	if s.asked {
		return store.ErrStale
	}
	s.asked = true
	time.Sleep(l.Lease)
	return nil
}

func TestARenewalThatIsAnsweredTooLateProvesNothing(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Client.Store = &lateYes{Store: r.Client.Store}
		r.True(r.Client.LostLease(r.Route, workertest.NewEvent("k"), time.Now().Add(-r.Route.Limits.Lease)))
	})
}
