package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/triage"
)

// Eraser removes an event's content wherever the store has it: in the event, in the events
// that were made of it, in its key's reply, and in the decisions, alerts and conflicts that quote it.
type Eraser struct {
	*Operator
	Alerts *alert.Alerter
}

// Family returns the events that have ev's content, in the order in which to erase them, or why one of them can't be.
// ev comes as late as it can, so that a search for its text finds it again if the work is cut off.
func (e Eraser) Family(ctx context.Context, ev *event.Event) ([]*event.Event, error) {
	if err := e.Permit(ev, event.Decision{Action: event.Erase}, false); err != nil {
		return nil, err
	}
	return e.gather(ctx, ev, true)
}

// gather leaves out a member's batch unless withBatch is set.
func (e Eraser) gather(ctx context.Context, ev *event.Event, withBatch bool) (family []*event.Event, _ error) {
	links := ev.Progress.Links
	related := slices.Concat(links.Copies, ev.Progress.Reports)
	if withBatch && links.Batch != "" {
		related = append(related, links.Batch)
	}
	for _, id := range related {
		relative, err := e.lookUp(ctx, id, ev)
		if relative == nil {
			if err != nil {
				return nil, err
			}
			continue
		}
		if id == links.Batch {
			relative.Progress.Links.Members = nil // the others have content of their own
		}
		more, err := e.Family(ctx, relative)
		if errors.As(err, new(RefusedError)) {
			return nil, RefusedError(fmt.Sprintf("an event on route %s has its content too, and can't be erased yet: %v", id.Route(), err))
		}
		if family = append(family, more...); err != nil {
			return nil, err
		}
	}
	// A batch's members end with it, and only then can be erased.
	family = append(family, ev)
	for _, id := range links.Members {
		member, err := e.lookUp(ctx, id, ev)
		var more []*event.Event
		if member != nil && member.Progress.Links.Batch == ev.ID {
			more, err = e.gather(ctx, member, false)
		}
		if family = append(family, more...); err != nil {
			return nil, err
		}
	}
	return family, nil
}

// lookUp returns nil for a relative of which nothing is left. Of those that have left the history, only a copy can have a reply.
func (e Eraser) lookUp(ctx context.Context, id event.ID, of *event.Event) (ev *event.Event, err error) {
	if of.Key != "" && slices.Contains(of.Progress.Links.Copies, id) {
		ev, err = store.GetOrRecall(ctx, e.Client, id, of.Key)
	} else {
		ev, err = e.Client.Get(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if ev != nil {
		ev.Body = nil
	}
	return ev, err
}

// Erase erases an event's family. It can be repeated, and then finishes what was left.
func (e Eraser) Erase(ctx context.Context, ev *event.Event, d event.Decision) (decided Decided, _ error) {
	ctx, seen := context.WithoutCancel(ctx), d.Version
	if seen != "" && seen != ev.Version() && !ev.BodyGone() {
		return decided, ErrChanged
	}
	family, err := e.Family(ctx, ev)
	if err != nil {
		return decided, err
	}
	d.Version = ""
	for _, relative := range family {
		result, err := e.eraseOne(ctx, relative, d)
		if relative == ev {
			decided = result
		}
		if err != nil {
			return decided, err
		}
	}
	return decided, nil
}

func (e Eraser) eraseOne(ctx context.Context, ev *event.Event, d event.Decision) (Decided, error) {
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
func (e Eraser) recordAlone(ctx context.Context, ev *event.Event, d event.Decision) (Decided, error) {
	d.At = time.Now().UTC()
	e.log(ev, d)
	ev = event.Decide(*ev, d).Event
	return Decided{Event: ev}, e.Client.PutReviews(ctx, ev.ID.Route(), []event.Review{*reviewOf(ev, d)})
}

// scrub removes what is kept outside the event.
func (e Eraser) scrub(ctx context.Context, ev *event.Event) error {
	if err := e.Client.DropReply(ctx, ev.ID, ev.KeyHash); err != nil {
		return err
	}
	if ev.Cause != "" || ev.Remembered() || slices.ContainsFunc(ev.Progress.Decisions(), isReplay) {
		if err := e.Alerts.Forget(ctx, string(ev.ID)); err != nil {
			return err
		}
	}
	if err := e.scrubReviews(ctx, ev); err != nil {
		return err
	}
	return e.scrubConflicts(ctx, ev)
}

func isReplay(d event.Decision) bool { return d.Action == event.Replay }

func (e Eraser) scrubReviews(ctx context.Context, ev *event.Event) error {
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
func (e Eraser) scrubConflicts(ctx context.Context, ev *event.Event) error {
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

// Conflicts returns the dead and held events that came with ev's key and another body.
func (o *Operator) Conflicts(ctx context.Context, ev *event.Event) (conflicts []*event.Event, _ error) {
	if contested, isConflict := ev.Contested(); ev.Key == "" || isConflict && contested != ev.KeyHash {
		return nil, nil // it has never held a key that another could come with
	}
	err := store.EachEvent(ctx, o.Client, store.Query{Route: ev.ID.Route(), Key: ev.Key}, func(page []*event.Event) error {
		conflicts = append(conflicts, slices.DeleteFunc(page, func(other *event.Event) bool {
			return other.Progress.ConflictsWith != ev.ID || other.State != event.Dead && other.State != event.Held
		})...)
		return nil
	})
	return conflicts, err
}
