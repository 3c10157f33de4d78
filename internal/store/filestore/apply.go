package filestore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	e := *c.Event // the commit may outlive this call
	c.Event = &e
	progress, err := json.Marshal(&e.Progress)
	if err != nil {
		return store.Applied{}, err
	}
	review, err := c.EncodeReview()
	if err != nil {
		return store.Applied{}, err
	}
	serial, holder := e.ID.Serial(), e.Holder(c.Reply).Encode()

	return update(ctx, s, func(t *txn) (store.Applied, error) {
		r := t.route(e.ID.Route())
		old, ok := r.load(serial)
		heldBy := r.heldBy(e.Slot)
		switch {
		case !ok:
			return store.Applied{}, store.ErrNotFound
		case old.Token == e.Token:
			return store.Applied{Scheduled: true}, nil
		case old.Token != c.Expect:
			return store.Applied{}, store.ErrStale
		case c.Slot == store.ClaimSlot && heldBy != "" && heldBy != serial:
			return store.Applied{}, store.ErrSlotTaken
		}

		r.leave(old)
		r.observe(l, c)
		if c.Forget = c.Forget && !old.copied || c.Slot == store.DropEvent; c.Forget {
			c.Slot = store.ReleaseSlot
		}
		r.moveSlot(c, old, heldBy, holder)
		if review != nil {
			r.keepReview(review)
		}
		if e.State == event.Delivered {
			r.rememberPath(&e)
		}
		if c.Forget || e.State.Finished() && (l.History == 0 || old.Size > l.HistoryBytes) {
			r.erase(serial)
		} else {
			r.put(r.events, serial+suffixProgress, progress)
			r.enter(r.successor(old, c))
		}
		if e.State.Finished() {
			r.trimHistory(l)
		}
		return store.Applied{Forgotten: c.Forget, Scheduled: r.meta.States[event.Pending] > 0}, nil
	})
}

func (r *route) successor(old record, c store.Change) record {
	rec := record{Status: c.Event.Status, serial: old.serial, copied: old.copied}
	rec.Size, rec.Due = old.Size, time.Time{}
	switch {
	case rec.State.Finished():
		rec.at = r.now
	case c.Delay != store.Never:
		rec.at = r.now.Add(c.Delay)
		rec.Due = rec.at
	}
	return rec
}

func (r *route) observe(l store.Limits, c store.Change) {
	serial := c.Event.ID.Serial()
	probe := r.meta.Probe == serial
	if probe {
		r.meta.Probe = ""
	}
	r.meta.Breaker = l.Breaker.Observe(r.meta.Breaker, serial, c.Signal, probe, r.now)
}

func (r *route) moveSlot(c store.Change, old record, heldBy string, holder []byte) {
	e, windowEnds := c.Event, r.now.Add(c.Window)
	switch {
	case c.Slot == store.IgnoreSlot:
	case c.Slot == store.ReleaseSlot:
		if heldBy == old.serial {
			r.release(e.Slot)
		}
	case c.Slot == store.ClaimSlot:
		r.hold(e.Slot, holder, time.Time{})
		if old.Slot != e.Slot && r.heldBy(old.Slot) == old.serial {
			r.hold(old.Slot, []byte(r.holder(old.Slot)), windowEnds)
		}
	case e.State.Finished() && (heldBy == old.serial || heldBy == "" && e.State == event.Delivered):
		r.hold(e.Slot, holder, windowEnds)
	}
}

func (r *route) rememberPath(e *event.Event) {
	paths, key := r.paths(), string(e.Path[:])
	if r.get(paths, key) != nil {
		return
	}
	r.makeRoom(paths, &r.meta.Paths, store.MaxKnownPaths)
	r.put(paths, key, present)
}

func (r *route) trimHistory(l store.Limits) {
	m := &r.meta
	for range store.MaxTrim {
		if m.HistoryBytes <= l.HistoryBytes && m.States[event.Delivered]+m.States[event.Discarded] <= l.History {
			return
		}
		_, serial, _ := r.earliest(history)
		victim, ok := r.load(serial)
		if !ok {
			return
		}
		r.leave(victim)
		r.erase(serial)
	}
}

func (r *route) keepReview(review []byte) {
	r.makeRoom(r.reviews, &r.meta.Reviews, store.MaxReviews)
	r.put(r.reviews, string(review[:event.SerialLen]), review)
}

// makeRoom counts one more key in the table, or at the limit deletes the first.
func (r *route) makeRoom(in table, count *int, limit int) {
	if *count < limit {
		*count++
		return
	}
	if first, ok := r.first(in); ok {
		r.delete(in, first)
	}
}
