package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
)

// family returns the events that have ev's content, in the order in which to erase them, or why one of them can't be.
// ev comes as late as it can, so that a search for its text finds it again if the work is cut off.
func (e eraser) family(ctx context.Context, ev *event.Event) ([]*event.Event, error) {
	if err := e.Permit(ev, event.Decision{Action: event.Erase}, false); err != nil {
		return nil, err
	}
	return e.gather(ctx, ev, "")
}

// batchesOf lists the batches that have an event's content.
func batchesOf(ev *event.Event) []event.ID {
	return slices.DeleteFunc(append(slices.Clone(ev.Progress.FormerBatches), ev.Progress.Links.Batch), func(id event.ID) bool { return id == "" })
}

// linksOf lists the events that were made of ev.
func linksOf(ev *event.Event) []event.ID {
	return slices.Concat(ev.Progress.Links.Copies, ev.Progress.Reports, batchesOf(ev))
}

// gather leaves out the batch by which it came to a member.
func (e eraser) gather(ctx context.Context, ev *event.Event, from event.ID) (family []*event.Event, _ error) {
	relatives, err := e.relatives(ctx, ev, from)
	if err != nil {
		return nil, err
	}
	for _, relative := range relatives {
		if slices.Contains(batchesOf(ev), relative.ID) {
			if !relative.State.Finished() {
				return nil, RefusedError("the event's batch has its content too, and is not finished: erase that, or let it end")
			}
			relative.Progress.Links.Members = nil // the others have content of their own
		}
		more, err := e.family(ctx, relative)
		if errors.As(err, new(RefusedError)) {
			return nil, e.blockedBy(relative, err)
		}
		if family = append(family, more...); err != nil {
			return nil, err
		}
	}
	// A batch's members end with it, and only then can be erased.
	family = append(family, ev)
	for _, id := range ev.Progress.Links.Members {
		member, err := e.Client.Get(ctx, id)
		var more []*event.Event
		if err == nil && member.Progress.Links.Batch == ev.ID {
			member.Body = nil
			more, err = e.gather(ctx, member, ev.ID)
		}
		if family = append(family, more...); err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return family, nil
}

func (e eraser) blockedBy(relative *event.Event, why error) error {
	where := "another route"
	if e.sees(relative.ID.Route()) {
		where = "route " + relative.ID.Route()
	}
	return RefusedError(fmt.Sprintf("an event on %s has its content too, and can't be erased yet: %v", where, why))
}

// relatives reads the events that were made of ev. Of those that have left the history, only a copy can have a reply left.
func (e eraser) relatives(ctx context.Context, ev *event.Event, except event.ID) (all []*event.Event, err error) {
	if ev.Remembered() {
		return e.findCopies(ctx, ev)
	}
	for _, id := range slices.DeleteFunc(linksOf(ev), func(id event.ID) bool { return id == except }) {
		var relative *event.Event
		if ev.Key != "" && slices.Contains(ev.Progress.Links.Copies, id) {
			relative, err = store.GetOrRecall(ctx, e.Client, id, ev.Key)
		} else {
			relative, err = e.Client.Get(ctx, id)
		}
		if err == nil {
			relative.Body, all = nil, append(all, relative)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return all, nil
}

// findCopies is for an event that has lost its links. Its copies' ids are of the same millisecond.
func (e eraser) findCopies(ctx context.Context, ev *event.Event) (copies []*event.Event, _ error) {
	for name, r := range e.Routes {
		if r.BranchOf != ev.ID.Route() {
			continue
		}
		q := store.Query{Route: name, AnyOf: event.States, From: ev.ID.Serial(), Before: event.FirstSerial(ev.ID.Time().Add(2 * time.Millisecond))}
		err := store.EachEvent(ctx, e.Client, q, func(page []*event.Event) error {
			copies = append(copies, slices.DeleteFunc(page, func(c *event.Event) bool { return c.Progress.Links.CopyOf != ev.ID })...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// Conflicts returns the dead and held events that came with ev's key and another body.
func (o *Operator) Conflicts(ctx context.Context, ev *event.Event) (conflicts []*event.Event, _ error) {
	if contested, isConflict := ev.Contested(); ev.Key == "" || isConflict && contested != ev.KeyHash {
		return nil, nil // it has never held a key that another could come with
	}
	q := store.Query{Route: ev.ID.Route(), Key: ev.Key}
	if ev.Remembered() && redact.IsCut(ev.Key) {
		q = store.Query{Route: q.Route, AnyOf: []event.State{event.Dead, event.Held}}
	}
	err := store.EachEvent(ctx, o.Client, q, func(page []*event.Event) error {
		conflicts = append(conflicts, slices.DeleteFunc(page, func(other *event.Event) bool {
			return other.Progress.ConflictsWith != ev.ID || other.State != event.Dead && other.State != event.Held
		})...)
		return nil
	})
	return conflicts, err
}
