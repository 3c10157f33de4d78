package delivery

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Follower watches the runs that go on after an attempt, and calls Conclude for each.
type Follower interface {
	// Follows reports whether a success on the route means only that a run has begun.
	Follows(*route.Route) bool
	// Wake is called once an event is running.
	Wake()
	// AnsweredEarly is called for a run that has only begun, on a route that isn't followed.
	AnsweredEarly(*route.Route)
}

func (d *Deliverer) leavesRunning(r *route.Route, o Outcome) bool {
	if d.Follower == nil {
		return false
	}
	if d.Follower.Follows(r) {
		// A 500 that counts as a success is that of a run that has ended.
		return o.UnderWay || o.Class == retrypolicy.Delivered && o.Status != 0 && o.Status != http.StatusInternalServerError
	}
	if o.early {
		d.Follower.AnsweredEarly(r)
	}
	return false
}

// Follow stores that the event's last attempt has left a run under way. Like Finish, it does so even after the lease was lost.
func (d *Deliverer) Follow(r *route.Route, ev *event.Event, o Outcome) {
	id, attempt, answered := ev.ID, ev.LastAttempt(), o.Status != 0
	tell := func() {
		if answered {
			d.Senders.answerDelivered(id, o)
		}
	}
	defer tell()
	defer d.Follower.Wake()
	for keepsReply := answered; ; {
		c := r.Change(event.Follow(*ev, time.Now().UTC()))
		if keepsReply {
			c = r.Change(event.FollowAnswered(*ev, time.Now().UTC()))
			c.Reply = storable(r, o.reply)
		}
		c.Signal = o.Health
		_, err := d.Client.Commit(r, c, tell)
		if errors.Is(err, store.ErrKeyTaken) && keepsReply {
			keepsReply = false
			continue
		}
		if !errors.Is(err, store.ErrStale) || attempt.Via == event.Checked {
			return
		}
		current, err := d.Client.Fetch(id, ev.Size, tell)
		// Whoever has made it running since, follows a run that is at least as new.
		if err != nil || current.State.Finished() || current.State == event.Running || current.Progress.HasAttempt(attempt) {
			return
		}
		current.Progress.Run = ev.Progress.Run
		ev = current
		ev.Record(attempt)
	}
}

// Conclude stores how a running event's run has ended. If the event has changed since it was read, nothing is stored.
func (d *Deliverer) Conclude(r *route.Route, ev *event.Event, o Outcome) {
	last, round := ev.LastAttempt(), &ev.Progress.Round
	o.Via, o.requestID = last.Via, last.RequestID
	ev.RecordEnd(o.Class, o.Execution, o.Problem)
	// The time that a run takes is no part of max_age.
	round.Since = round.Since.Add(max(time.Since(last.Ended()), 0))
	if last.Via == event.Checked {
		// The attempt that began this run gave up on it, and has been counted as failed.
		round.Spent = max(round.Spent-1, 0)
	}
	d.decide(r, ev, o, false)
}

// firstAnswer returns the reply that the event's key has kept for copies since its run began.
func (d *Deliverer) firstAnswer(ev *event.Event) (reply *event.Reply) {
	_ = d.Client.UntilAnswered(ev.ID, func(ctx context.Context) error { // a read has no refusal to answer with
		holder, err := d.Client.Holder(ctx, ev.ID.Route(), ev.KeyHash)
		if holder != nil && holder.Serial == ev.ID.Serial() {
			reply = holder.Reply
		}
		return err
	})
	return reply
}
