package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/triage"
)

// Eraser removes an event's content wherever the store has it: in the event, in the events
// that were made of it, in its key's reply, and in the decisions, alerts and conflicts that quote it.
type Eraser struct {
	// whole has no Grant, since the family of a user's event may reach past that user's routes.
	whole eraser
	grant *access.Grant
}

type eraser struct {
	*Operator
	alerts *alert.Alerter
	// sees tells which routes a refusal may name.
	sees func(route string) bool
}

// NewEraser takes an operator that may do everything.
func NewEraser(o *Operator, alerts *alert.Alerter) Eraser {
	return Eraser{whole: eraser{Operator: o, alerts: alerts}}.For(nil)
}

// For returns an eraser that begins only with the events that a user acts on.
func (e Eraser) For(g *access.Grant) Eraser {
	e.grant, e.whole.sees = g, g.Sees
	return e
}

// Family returns those that the user sees of the events that an erasure reaches, or why one of them can't be erased.
func (e Eraser) Family(ctx context.Context, ev *event.Event) ([]*event.Event, error) {
	if err := e.grant.Permit(ev.ID.Route()); err != nil {
		return nil, err
	}
	family, err := e.whole.family(ctx, ev)
	return slices.DeleteFunc(family, func(relative *event.Event) bool { return !e.grant.Sees(relative.ID.Route()) }), err
}

// Erase erases an event's family. It can be repeated, and then finishes what was left.
func (e Eraser) Erase(ctx context.Context, ev *event.Event, d event.Decision) (Decided, error) {
	if err := e.grant.Permit(ev.ID.Route()); err != nil {
		return Decided{}, err
	}
	return e.whole.erase(ctx, ev, d)
}

func (e eraser) erase(ctx context.Context, ev *event.Event, d event.Decision) (decided Decided, _ error) {
	ctx, seen := context.WithoutCancel(ctx), d.Version
	if seen != "" && seen != ev.Version() && !ev.BodyGone() {
		return decided, ErrChanged
	}
	family, err := e.family(ctx, ev)
	if err != nil {
		return decided, err
	}
	d.Version = ""
	for _, relative := range family {
		result, err := e.eraseOne(ctx, relative, d)
		if relative == ev {
			decided = result
		}
		// It may have gone into a batch, or have got a report, since it was read.
		if err == nil && !slices.Equal(linksOf(result.Event), linksOf(relative)) {
			_, err = e.erase(ctx, result.Event, d)
		}
		if err != nil {
			return decided, err
		}
	}
	return decided, nil
}

func (e eraser) eraseOne(ctx context.Context, ev *event.Event, d event.Decision) (Decided, error) {
	// Before, since a crash must leave the event to be found again; and after, for what has quoted it meanwhile.
	if err := e.scrub(ctx, ev); err != nil {
		return Decided{}, err
	}
	if ev.Remembered() {
		return e.recordAlone(ctx, ev, d)
	}
	decided, err := e.Decide(ctx, ev.ID, d, false)
	if errors.Is(err, store.ErrNotFound) {
		return e.recordAlone(ctx, ev, d)
	}
	if err != nil {
		return decided, err
	}
	return decided, e.scrub(ctx, decided.Event)
}

// recordAlone keeps the decision on an event that has left the history.
func (e eraser) recordAlone(ctx context.Context, ev *event.Event, d event.Decision) (Decided, error) {
	d.At = time.Now().UTC()
	e.log(ev, d)
	ev = event.Decide(*ev, d).Event
	return Decided{Event: ev}, e.Client.PutReviews(ctx, ev.ID.Route(), []event.Review{*reviewOf(ev, d)})
}

// scrub removes what is kept outside the event.
func (e eraser) scrub(ctx context.Context, ev *event.Event) error {
	if err := e.Client.DropReply(ctx, ev.ID, ev.KeyHash); err != nil {
		return err
	}
	if ev.Cause != "" || ev.Remembered() || ev.Progress.Replayed() {
		if err := e.alerts.Forget(ctx, string(ev.ID)); err != nil {
			return err
		}
	}
	if err := e.scrubReviews(ctx, ev); err != nil {
		return err
	}
	return e.scrubConflicts(ctx, ev)
}

func (e eraser) scrubReviews(ctx context.Context, ev *event.Event) error {
	decisions := slices.DeleteFunc(ev.Progress.Decisions(), func(d event.Decision) bool { return d.Action == event.Erase })
	q := store.Query{Route: ev.ID.Route(), From: event.FirstSerial(ev.ID.Time().Add(-clockSkew)), Before: event.FirstSerial(ev.Ended.Add(clockSkew))}
	switch {
	case len(decisions) == 0 && !ev.Remembered():
		return nil
	case len(decisions) > 0:
		q.Before = event.FirstSerial(decisions[len(decisions)-1].At.Add(time.Millisecond))
		if decisions[0].Version != "" { // earlier releases keep only an event's last decision
			q.From = event.FirstSerial(decisions[0].At)
		}
	}
	return store.EachReview(ctx, e.Client, q, func(reviews []event.Review) error {
		reviews = slices.DeleteFunc(reviews, func(r event.Review) bool { return r.EventID != ev.ID || r.Failure == triage.Failure{} })
		if len(reviews) == 0 {
			return nil
		}
		for i := range reviews {
			reviews[i].Failure, reviews[i].Verdict = triage.Failure{}, nil
		}
		return e.Client.PutReviews(ctx, q.Route, reviews)
	})
}

// clockSkew is how far the clocks of instances and their store may differ.
const clockSkew = time.Minute

// scrubConflicts also changes one that is still to be compared, so that a comparison under way is not stored.
func (e eraser) scrubConflicts(ctx context.Context, ev *event.Event) error {
	for {
		conflicts, err := e.Conflicts(ctx, ev)
		stale := false
		for _, conflict := range conflicts {
			if err != nil || conflict.Progress.Comparison == nil && conflict.Progress.Alerted {
				continue
			}
			r := e.Routes.OrDefault(conflict.ID.Route())
			conflict.Progress.Comparison = nil
			if _, err = e.Client.Apply(ctx, r.Limits, r.Change(event.Update(*conflict))); store.Answered(err) {
				stale, err = cmp.Or(stale, errors.Is(err, store.ErrStale)), nil
			}
		}
		if !stale || err != nil {
			return err
		}
	}
}
