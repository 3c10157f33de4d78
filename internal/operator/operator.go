// Package operator carries out people's actions on events: replay, discard, approve, erase, amend and resend.
package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// RefusedError says why an action doesn't apply to an event, or to the store, as it now is.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// ErrNoRoute means no route of that name is configured.
var ErrNoRoute = errors.New("no such route")

// Operator acts for people.
type Operator struct {
	Client *worker.Client
	Routes route.Table
	// CanResume means that the n8n option is set, without which an error report can't be replayed.
	CanResume bool
	// Grant is the person's.
	Grant *access.Grant
}

// ErrChanged refuses a decision on another version of the event than the stored one.
const ErrChanged = RefusedError("the event has changed since it was shown, so nothing was done: look at it again")

// Decided is an event after a decision.
type Decided struct {
	*event.Event
	// Repeated means that the decision had been made already, and has not been applied again.
	Repeated bool
}

// Decide applies a person's decision and records it, in one step. It starts over if a worker got in between.
// A decision with a Version applies only to that one, and so only once. Use an Eraser for event.Erase, and Amend for event.Amend.
func (o *Operator) Decide(ctx context.Context, id event.ID, d event.Decision, force bool) (Decided, error) {
	return o.decide(ctx, id, d, force, effect{transition: o.transition, done: func(ev *event.Event) bool {
		return d.Version != "" && slices.ContainsFunc(ev.Progress.Decisions(), d.Repeats) || d.Action == event.Erase && ev.Progress.Erased
	}})
}

// effect is what a decision does to an event, and how to tell that it has been done.
type effect struct {
	transition func(context.Context, *event.Event, event.Decision) (event.Transition, error)
	done       func(*event.Event) bool
}

func (o *Operator) decide(ctx context.Context, id event.ID, d event.Decision, force bool, effect effect) (Decided, error) {
	if err := o.Grant.Permit(id.Route()); err != nil && o.Grant.Sees(id.Route()) {
		return Decided{}, err
	}
	// A second click closes the first one's connection.
	ctx = context.WithoutCancel(ctx)
	r, action, seen := o.Routes.OrDefault(id.Route()), event.NewToken(), d.Version
	d.At = time.Now().UTC()
	for {
		ev, err := store.GetOrRecall(ctx, o.Client, id, "")
		switch {
		case seen != "" && (errors.Is(err, store.ErrNotFound) || err == nil && ev.Remembered()):
			return o.findDecision(ctx, id, ev, d)
		// A client that loses a reply sends the change again, and may find its own work done.
		case err != nil || ev.Progress.LastAction == action:
			return Decided{Event: ev}, err
		case effect.done(ev):
			return Decided{Event: ev, Repeated: true}, nil
		case seen != "" && seen != ev.Version():
			return Decided{}, ErrChanged
		}
		if err := o.Permit(ev, d, force); err != nil {
			return Decided{}, err
		}
		made := d
		made.Version = ev.Version()
		ev.Progress.LastAction = action
		t, err := effect.transition(ctx, ev, made)
		if err != nil {
			return Decided{}, err
		}
		c := r.Change(t)
		c.Review, c.Released = reviewOf(ev, made), c.Released && (!force || d.Action != event.Replay)
		_, err = o.Client.Apply(ctx, r.Limits, c)
		if errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrNotFound) && seen != "" {
			continue
		}
		if err != nil {
			return Decided{}, o.explain(ctx, c.Event, err)
		}
		o.Client.Wake(r.Name)
		o.log(ev, d)
		return Decided{Event: c.Event}, nil
	}
}

func (o *Operator) log(ev *event.Event, d event.Decision) {
	o.Client.Log.Info("a person decided", worker.About(ev, zap.String("action", string(d.Action)), zap.String("who", d.Who))...)
}

// recentDecisions is how many of a route's decisions are searched for one whose event has left the history.
const recentDecisions = 1000

// findDecision answers a decision on an event that is no longer stored. remembered may be nil.
func (o *Operator) findDecision(ctx context.Context, id event.ID, remembered *event.Event, d event.Decision) (Decided, error) {
	reviews, err := o.Client.Reviews(ctx, store.Query{Route: id.Route(), From: event.FirstSerial(id.Time()), Limit: recentDecisions})
	i := slices.IndexFunc(reviews, func(r event.Review) bool { return r.EventID == id && d.Repeats(r.Decision) && d.Action != event.Amend })
	switch {
	case i < 0 && remembered == nil:
		return Decided{}, cmp.Or(err, store.ErrNotFound)
	case i < 0:
		return Decided{}, cmp.Or[error](err, ErrChanged)
	case remembered == nil:
		remembered = event.Remember(id.Route(), reviews[i].Key, event.Holder{Serial: id.Serial()}, reviews[i].At)
	}
	remembered.Progress.Decision = &reviews[i].Decision
	return Decided{Event: remembered, Repeated: true}, nil
}

func reviewOf(ev *event.Event, d event.Decision) *event.Review {
	review := &event.Review{Serial: event.NewID(ev.ID.Route(), d.At).Serial(), EventID: ev.ID, Key: ev.Key, Cause: ev.Cause, Decision: d}
	if ev.State == event.Dead && ev.Progress.Verdict != nil && d.Action != event.Erase {
		review.Verdict, review.Failure = ev.Progress.Verdict, ev.Failure()
	}
	return review
}

func (o *Operator) transition(ctx context.Context, ev *event.Event, d event.Decision) (event.Transition, error) {
	switch {
	case o.Routes[ev.ID.Route()] == nil && d.Action == event.Discard:
		return event.Abandon(*ev, d), nil
	case d.Action == event.Discard, d.Action == event.Erase:
		return event.Decide(*ev, d), nil
	}
	key, err := o.keyToClaim(ctx, ev)
	t := event.Decide(*ev, d)
	t.Event.KeyHash = key
	return t, err
}
