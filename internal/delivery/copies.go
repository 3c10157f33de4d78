package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// ErrConflict refuses a request under route.ConflictReject.
var ErrConflict = errors.New("this key was used before with another body")

// ErrInFlight refuses a copy on a route for API clients.
var ErrInFlight = errors.New("the first request with this key is still being processed")

// duplicate is the answer to a request that is taken for a copy of the holder's.
func duplicate(r *route.Route, ev *event.Event, holder *event.Holder) Answer {
	answer := Answer{Result: Duplicate, ID: event.JoinID(r.Name, holder.Serial), Unlike: holder.Content != event.TagOf(ev.Content)}
	switch {
	case !holder.HasBodyOf(ev):
	case holder.Sender == event.TagOf(ev.Sender):
		answer.Reply = holder.Reply
	case holder.Reply != nil && !holder.Accepted():
		// An acknowledgement would pass a rejection off as accepted.
		answer.Reply = &event.Reply{Status: holder.Reply.Status}
	}
	return answer
}

// answerCopy answers a request whose key another event holds.
func (rc *Receiver) answerCopy(r *route.Route, ev *event.Event, holder *event.Holder) (Answer, error) {
	answer := duplicate(r, ev, holder)
	if holder.Damaged {
		// Dropping it could lose an event, and delivering it could repeat one, so a person decides.
		return rc.keepConflict(r, ev, answer.ID, store.Timeout)
	}
	if holder.HasBodyOf(ev) {
		if r.APIClients && holder.Reply == nil && !holder.Accepted() {
			return rc.answerEarlyCopy(r, answer)
		}
		return answer, nil
	}
	switch r.OnConflict {
	case route.ConflictReject:
		return Answer{}, ErrConflict
	case route.ConflictDuplicate:
		return answer, nil
	}
	return rc.keepConflict(r, ev, answer.ID, store.Timeout)
}

// awaitFirst returns the holder of a copy's key once that has its reply, or as it is when the route's wait is over.
func (rc *Receiver) awaitFirst(ctx context.Context, r *route.Route, ev *event.Event, holder *event.Holder) *event.Holder {
	ctx, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	for holder.HasBodyOf(ev) && holder.Sender == event.TagOf(ev.Sender) && holder.Reply == nil && !holder.Accepted() && worker.Sleep(ctx, remotePoll) {
		now, _ := rc.Pool.Client.Holder(ctx, r.Name, ev.KeyHash) // the copy is known to be one already
		if now == nil || now.Serial != holder.Serial {
			break
		}
		holder = now
	}
	return holder
}

// answerEarlyCopy acknowledges a copy only if the first request has ended as a dead letter, where it is safe.
func (rc *Receiver) answerEarlyCopy(r *route.Route, answer Answer) (Answer, error) {
	var first *event.Event
	err := rc.Pool.Client.Call(r.Name, func(ctx context.Context) (err error) {
		first, err = rc.Pool.Client.Get(ctx, answer.ID)
		return err
	})
	switch {
	case !store.Answered(err):
		return Answer{}, err
	case err == nil && (first.State == event.Dead || first.State == event.Discarded):
		return answer, nil
	}
	return Answer{}, ErrInFlight
}

func (rc *Receiver) keepConflict(r *route.Route, ev *event.Event, holder event.ID, timeout time.Duration) (Answer, error) {
	conflict := event.AsConflict(*ev, holder)
	if conflict.Err != nil {
		return Answer{}, conflict.Err
	}
	admitted, err := rc.admit(r, store.Admission{Event: conflict.Event}, timeout)
	if admitted.Holder != nil && admitted.Holder.Damaged {
		// That is no proof of a stored copy.
		admitted, err = rc.admit(r, store.Admission{Event: conflict.Event, NoClaim: true}, timeout)
	}
	if err != nil {
		return Answer{}, err
	}
	if admitted.Holder != nil {
		return Answer{Result: Conflict, ID: event.JoinID(r.Name, admitted.Holder.Serial)}, nil
	}
	return Answer{Result: Conflict, ID: ev.ID}, nil
}
