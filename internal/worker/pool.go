package worker

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// Handler does one job, and stores what follows. The job's lease is kept alive meanwhile.
type Handler func(*route.Route, store.Job)

// Pool runs the jobs of one configuration.
type Pool struct {
	Client *Client
	Group  *Group
	// Handlers has one for each task that the pool takes on.
	Handlers [event.Tasks]Handler
	// Damaged gets the job of an event that needs quarantine, in place of the task's handler.
	Damaged Handler

	followUps atomic.Int32
}

// Dispatch leases a route's due work and starts it, until the context ends.
func (p *Pool) Dispatch(ctx context.Context, r *route.Route) {
	c, q := p.Client, p.Client.queues.of(r.Name)
	defer q.wake() // in case it took a wake that was meant for the next configuration's dispatcher
	// Only other instances' leftovers need polling: local work wakes the dispatcher.
	poll := min(time.Second, r.Limits.Lease/4)
	for want := (store.Want{Route: r.Name, Token: event.NewToken()}); ; {
		if !want.Repeated {
			if token := q.unanswered.Swap(nil); token != nil {
				want.Token, want.Repeated = *token, true
			}
		}
		// With no room the call goes out all the same: a silence would pass for an outage of the store.
		want.Jobs = p.room(q)
		var batch store.Batch
		asked := time.Now()
		err := c.Call(r.Name, func(ctx context.Context) (err error) {
			batch, err = c.Lease(ctx, r.Limits, want)
			return err
		})
		if err != nil {
			if !want.Repeated {
				c.Log.Error("can't reach the store; deliveries wait", zap.String("route", r.Name), zap.Error(err))
			}
			// The token stays, in case the store ran the command and only its reply was lost.
			want.Repeated = true
			if !Sleep(ctx, poll) {
				q.unanswered.Store(&want.Token)
				return
			}
			continue
		}
		if want.Repeated {
			c.Log.Info("the store is back", zap.String("route", r.Name))
		}
		want.Token, want.Repeated = event.NewToken(), false
		for _, job := range batch.Jobs {
			job.Asked = asked
			p.Start(r, job)
		}
		if !sleepUnless(ctx, min(batch.Next, poll), q.woken) {
			return
		}
	}
}

func (p *Pool) room(q *queue) (jobs store.PerTask) {
	for task, handler := range p.Handlers {
		if handler != nil {
			jobs[task] = q.room(event.Task(task))
		}
	}
	return jobs
}

// Reserve makes sure that an attempt could Start until release is called. It fails if the pool is full or has stopped.
func (p *Pool) Reserve(r *route.Route, size int64) (release func(), ok bool) {
	q := p.Client.queues.of(r.Name)
	if q.room(event.AttemptTask) == 0 || !p.Group.join() {
		return nil, false
	}
	vacate := q.occupy(event.AttemptTask, size)
	return func() {
		vacate()
		p.Group.work.Done()
	}, true
}

// Start runs a job even if the group has just stopped, since its lease is already taken.
// The caller is one of the group's goroutines, or has a reservation.
func (p *Pool) Start(r *route.Route, job store.Job) {
	release := p.Client.queues.of(r.Name).occupy(job.Task, job.Event.Size)
	p.Group.work.Go(func() {
		growStack(0)
		defer release()
		defer p.Client.keepLease(r, job.Event)()
		p.run(r, job)
	})
}

// growStack gives a new goroutine the stack that an attempt needs, while that is still cheap to move.
//
//go:noinline
func growStack(i int) byte {
	var frame [8 << 10]byte
	return frame[i]
}

func (p *Pool) run(r *route.Route, job store.Job) {
	if job.Unread {
		ev, leased := p.fetchLeased(r, job.Event)
		if !leased {
			return
		}
		job.Event = ev
	}
	switch ev := job.Event; {
	case p.Client.LostLease(r, ev, job.Asked):
		// The process was frozen, or the store's reply late. By now another instance may have done the job, or sent the event's successors.
	case ev.NeedsQuarantine():
		p.Damaged(r, job)
	case ev.Task() != job.Task:
		// Earlier releases kept all tasks but attempts in one schedule.
		p.Client.Save(r, event.Reschedule(*ev, 0))
	default:
		p.Handlers[job.Task](r, job)
	}
}

// fetchLeased reads a job's event, and reports whether its lease is still this worker's.
func (p *Pool) fetchLeased(r *route.Route, unread *event.Event) (_ *event.Event, leased bool) {
	c, began := p.Client, time.Now()
	ev, err := c.Fetch(unread.ID, unread.Size, nil)
	if err == nil && elapsed(began) > min(store.Timeout, r.Limits.Lease/3) {
		// The token was read before the body, and another instance may have taken over since.
		return ev, c.stillLeased(r, unread) && ev.Token == unread.Token
	}
	return ev, err == nil && ev.Token == unread.Token
}

const (
	// maxFollowUps bounds the memory and the retries that an outage costs.
	maxFollowUps  = 256
	followUpPause = 250 * time.Millisecond
)

// FollowUp deals with a write that got no answer and may have landed. It
// repeats check in the background until the store answers it.
func (p *Pool) FollowUp(route string, check func(context.Context) error) {
	if p.followUps.Add(1) > maxFollowUps {
		p.followUps.Add(-1)
		return
	}
	p.Group.Go(func(ctx context.Context) {
		defer p.followUps.Add(-1)
		for !store.Answered(p.Client.Call(route, check)) {
			if !Sleep(ctx, followUpPause) {
				return
			}
		}
	})
}
