package filestore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Register implements store.Store.
func (s *Store) Register(ctx context.Context, name string) error {
	_, err := update(ctx, s, func(t *txn) (*route, error) { return t.route(name), nil })
	return err
}

// Admit implements store.Store.
func (s *Store) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	e := *a.Event // the commit may outlive this call
	progress, err := json.Marshal(&e.Progress)
	if err != nil {
		return store.Admitted{}, err
	}
	serial, envelope, holder, keyTag := e.ID.Serial(), e.Envelope.Encode(), e.Holder(nil).Encode(), store.KeyTag(e.Key)
	side := e.SideSlot()

	return update(ctx, s, func(t *txn) (store.Admitted, error) {
		r := t.route(e.ID.Route())
		heldBy := r.heldBy(e.Slot)
		if stored, ok := r.load(serial); ok || heldBy == serial && !a.NoClaim {
			return store.Admitted{Started: stored.State == event.Delivering && stored.Token == e.Token}, nil
		}
		slot := e.Slot
		if heldBy == "" && r.replayedAt(side) {
			slot, heldBy = side, r.heldBy(side)
		}
		if heldBy != "" && !a.NoClaim {
			r.markCopied(heldBy)
			held, err := event.DecodeHolder(r.holder(slot))
			return store.Admitted{Holder: held}, err
		}
		if err := r.room(l, &e); err != nil {
			return store.Admitted{}, err
		}

		rec := record{Status: e.Status, serial: serial}
		if e.State != event.Held {
			rec.at, rec.Due = r.now, r.now
		}
		var admitted store.Admitted
		if e.State == event.Pending {
			if admitted = r.prospects(l, a.Start); admitted.Started {
				r.start(l, &rec)
			}
		}
		if !a.NoClaim {
			r.hold(e.Slot, holder, time.Time{})
		}
		r.add(r.events, serial+suffixStatus, rec.encode())
		r.add(r.events, serial+suffixEnvelope, envelope)
		r.add(r.events, serial+suffixProgress, progress)
		r.add(r.bodies, serial, e.Body)
		r.addEntry(r.byKey(keyTag), serial)
		r.account(rec, 1, r.addEntry)
		return admitted, nil
	})
}

func (r *route) markCopied(serial string) {
	if rec, ok := r.load(serial); ok && !rec.copied && !rec.State.Finished() {
		rec.copied = true
		r.put(r.events, serial+suffixStatus, rec.encode())
	}
}

func (r *route) room(l store.Limits, e *event.Event) error {
	m := &r.meta
	count := store.Stats{States: m.States}.Undelivered() + max(0, m.States[event.Dead]-l.MaxDead)
	if count >= l.MaxPending || m.Bytes+e.Size > l.MaxBytes {
		return store.ErrFull
	}
	if (m.Unrouted*10 >= l.MaxPending || m.UnroutedBytes*10 >= l.MaxBytes) && r.get(r.paths(), string(e.Path[:])) == nil {
		return store.ErrUnknownPath
	}
	return nil
}

// prospects says how soon a new event can have its attempt.
func (r *route) prospects(l store.Limits, start bool) store.Admitted {
	m := &r.meta
	oldest, _, scheduled := r.earliest(due)
	behind := scheduled && !oldest.After(r.now)
	open := r.breakerOpen(l)
	if start && !m.Paused && !open && !behind && !r.nextStart(l).After(r.now) && r.freeSlots(l) > 0 {
		return store.Admitted{Started: true}
	}
	queue := max(0, r.nextStart(l).Sub(r.now))
	if behind {
		queue = max(r.now.Sub(oldest), queue+time.Duration(m.States[event.Pending])*l.StartEvery)
	}
	return store.Admitted{Blocked: m.Paused || open && (behind || m.Breaker.ProbeAt.After(r.now)), Queue: queue}
}
