package move

import (
	"context"
	"errors"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Copier puts events from another store, or from a backup, into a store that is in use. Each call may run any number of times.
type Copier struct {
	To store.Store
	// Key returns what the event's key is to hold unless it is taken in To, or nil.
	Key func(context.Context, *event.Event) (*event.Holder, error)
}

// placed is what the new store says of an event's key.
type placed struct {
	// rival is another event that holds it, or nil.
	rival          *event.Holder
	deliveredSince bool
}

// Park stores an event with its key and its place in its group's line. Nothing works on it until Unpark.
func (c Copier) Park(ctx context.Context, r *route.Route, ev event.Event) error {
	_, err := c.park(ctx, r, &ev)
	return err
}

// Unpark gives a parked event its real state. It leaves any other alone, whatever has become of it.
func (c Copier) Unpark(ctx context.Context, r *route.Route, ev event.Event) error {
	p, err := c.place(ctx, &ev)
	if err == nil {
		_, err = c.To.Apply(ctx, r.Limits, r.Change(realState(r, ev, p.rival).Unpark()))
	}
	if errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// Copy parks an event, and gives it its real state. It always ends with a write, which waits for replicas and
// shows what a failover has undone, and which does nothing once the event has its real state.
func (c Copier) Copy(ctx context.Context, r *route.Route, ev event.Event) error {
	p, err := c.park(ctx, r, &ev)
	if err != nil {
		return err
	}
	_, err = c.To.Apply(ctx, r.Limits, r.Change(realState(r, ev, p.rival).Unpark()))
	// An event that has gone for another reason is an error, so that its original stays for the next round.
	if errors.Is(err, store.ErrStale) || p.deliveredSince && errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (c Copier) park(ctx context.Context, r *route.Route, ev *event.Event) (p placed, _ error) {
	// The event before its holder: a delivery in between can delete the event, but leaves the holder.
	copied, err := c.To.Get(ctx, ev.ID)
	if !store.Answered(err) {
		return p, err
	}
	absent := errors.Is(err, store.ErrNotFound)
	if absent || err == nil && copied.HalfMoved() {
		if err := c.restoreKey(ctx, ev); err != nil {
			return p, err
		}
	}
	if p, err = c.place(ctx, ev); err == nil && absent && !p.deliveredSince {
		_, err = c.To.Admit(ctx, r.Limits.Unbounded(), store.Admission{Event: event.Park(*ev).Event, NoClaim: true})
	}
	return p, err
}

// place looks at the event's key in the new store, and notes in the event what follows from that.
func (c Copier) place(ctx context.Context, ev *event.Event) (p placed, err error) {
	p.rival, err = c.To.Holder(ctx, ev.ID.Route(), ev.KeyHash)
	if p.rival != nil && p.rival.Serial == ev.ID.Serial() {
		p = placed{deliveredSince: p.rival.Delivered && !ev.State.Finished()}
	}
	ev.Progress.Transferred = true
	ev.Superseded = ev.Superseded || ev.State.Failed() && p.rival != nil && p.rival.Delivered
	return p, err
}

func (c Copier) restoreKey(ctx context.Context, ev *event.Event) error {
	holder, err := c.Key(ctx, ev)
	if holder == nil {
		return err
	}
	return c.To.RestoreEntries(ctx, ev.ID.Route(), []store.Entry{{Key: ev.KeyHash, Value: string(holder.Encode())}})
}

// realState returns the event as it goes on in the new store. rival is another event that holds its key there, or nil.
func realState(r *route.Route, ev event.Event, rival *event.Holder) event.Transition {
	now := time.Now().UTC()
	t := event.Update(ev)
	if ev.State == event.Delivering && ev.Gathers {
		t = event.Retry(ev, 0) // it was leased only to make a batch
	} else if ev.State == event.Delivering {
		cutOff := event.CutOff(now)
		ev.Record(cutOff)
		if decision := r.Policy.Decide(&ev.Progress.Round, retrypolicy.Outcome{Class: cutOff.Outcome}, now); decision.Retry {
			t = event.Retry(ev, decision.Delay)
		} else {
			t = event.GiveUp(ev, decision.GiveUp)
		}
	}
	switch next := t.Event; {
	case next.NeedsQuarantine():
		return event.Quarantine(*next, now)
	case rival != nil && (next.State == event.Pending || next.State == event.Held):
		// Another instance has accepted this key meanwhile, so a person decides.
		return event.AsConflict(*next, event.JoinID(r.Name, rival.Serial))
	}
	return t
}
