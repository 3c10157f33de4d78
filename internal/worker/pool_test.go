package worker_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// work has a handler count its jobs, take a while over each, and then end the event.
func work(r *workertest.Rig, task event.Task, takes time.Duration) *atomic.Int32 {
	started := new(atomic.Int32)
	r.Pool.Handlers[task] = func(rt *route.Route, job store.Job) {
		started.Add(1)
		r.Equal("body", string(job.Event.Body))
		time.Sleep(takes)
		r.Client.Save(rt, event.Deliver(*job.Event))
	}
	return started
}

func TestLargeEventsInMemoryAreBounded(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		const size, atOnce, takes = 16 << 20, 8, 10*time.Second + time.Millisecond
		started := work(r, event.AttemptTask, takes)
		for i := range 2*atOnce + 1 {
			ev := workertest.NewEvent(fmt.Sprint(i))
			ev.Size = size
			r.Admit(ev)
		}
		r.Dispatch()
		for _, want := range []int32{atOnce, 2 * atOnce, 2*atOnce + 1} {
			workertest.Pass(0)
			r.Equal(want, started.Load())
			release, room := r.Pool.Reserve(r.Route, size)
			r.Equal(want > 2*atOnce, room, "a new event starts at once only while there is room")
			if room {
				release()
			}
			workertest.Pass(takes)
		}
		stats, err := r.Client.Stats(r.Context(), "r")
		r.NoError(err)
		r.Zero(stats.Undelivered() + stats.States[event.Dead])
		for range atOnce {
			release, room := r.Pool.Reserve(r.Route, size)
			r.True(room, "all room is given back")
			defer release()
		}
	})
}

func TestATaskThatHangsHoldsUpNoOther(t *testing.T) {
	events := map[event.Task]func(string) *event.Event{
		event.AttemptTask: workertest.NewEvent,
		event.TriageTask:  func(key string) *event.Event { return workertest.Failed(key, 500) },
		event.AlertTask:   workertest.Dead,
		event.OnFailureTask: func(key string) *event.Event {
			ev := workertest.Dead(key)
			ev.Progress.Alerted = true
			return ev
		},
	}
	for hangs := range event.Tasks {
		t.Run(fmt.Sprint(hangs), func(t *testing.T) {
			workertest.Run(t, func(r *workertest.Rig) {
				r.Route.Limits.MaxBytes = 1 << 40
				for i := range 40 {
					ev := events[hangs](fmt.Sprint("hangs", i))
					ev.Size = 16 << 20
					r.Admit(ev)
				}
				var started [event.Tasks]*atomic.Int32
				for task := range event.Tasks {
					started[task] = work(r, task, time.Minute)
				}
				r.Dispatch()
				workertest.Pass(time.Second)
				for task := range event.Tasks {
					r.Admit(events[task](fmt.Sprint(task)))
				}
				workertest.Pass(time.Second)
				for task := range event.Tasks {
					r.True(task == hangs || started[task].Load() == 1, "task %d", task)
				}
			})
		})
	}
}

// slowLink shares 5 MiB a second evenly among the reads that are under way.
type slowLink struct {
	store.Store
	reading atomic.Int64
}

func (l *slowLink) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	ev, err := l.Store.Get(ctx, id)
	l.reading.Add(1)
	defer l.reading.Add(-1)
	for left := ev.Size; left > 0 && ctx.Err() == nil; left -= (5 << 20) / 10 / l.reading.Load() {
		time.Sleep(time.Second / 10)
	}
	return ev, cmp.Or(ctx.Err(), err)
}

func TestEventsOfAnySizeCrossASlowLink(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Client.Store = &slowLink{Store: r.Client.Store}
		started := work(r, event.AttemptTask, 0)
		for i := range 33 {
			ev := workertest.NewEvent(fmt.Sprint(i))
			if ev.Size = 2 << 20; i == 32 {
				ev.Size = 256 << 20
			}
			r.Admit(ev)
		}
		r.Dispatch()
		workertest.Pass(90 * time.Second)
		r.EqualValues(33, started.Load())
		r.False(r.Client.TakeFailure())
	})
}

// stalledRead has another worker take the event over, after its status was read and before its body arrives.
type stalledRead struct {
	store.Store
	route *route.Route
}

func (s stalledRead) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	ev, err := s.Store.Get(ctx, id)
	time.Sleep(40 * time.Second)
	_, takeoverErr := s.Apply(ctx, s.route.Limits, s.route.Change(event.Deliver(*ev)))
	return ev, errors.Join(err, takeoverErr)
}

func TestAnEventWhoseLeaseWasLostOnTheWayIsNotWorkedOn(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Client.Store = stalledRead{r.Client.Store, r.Route}
		started, ev := work(r, event.AttemptTask, 0), workertest.NewEvent("k")
		ev.Size = 16 << 20
		r.Admit(ev)
		r.Dispatch()
		workertest.Pass(time.Minute)
		r.Zero(started.Load())
	})
}
