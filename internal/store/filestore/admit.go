package filestore

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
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
	progress, err := e.EncodeProgress()
	if err != nil {
		return store.Admitted{}, err
	}
	encoded := parts{envelope: e.Envelope.Encode(), progress: progress, body: e.Body, keyTag: store.KeyTag(e.Key)}
	holder, claim := string(e.Holder(nil).Encode()), claimOf(&e)

	return update(ctx, s, func(t *txn) (store.Admitted, error) {
		r := t.route(e.ID.Route())
		if admitted, known := claim.recognize(r, !a.NoClaim); known {
			return admitted, nil
		}
		if err := checkRoom(r, l, &e); err != nil {
			return store.Admitted{}, err
		}
		rec := record{Status: e.Status, serial: claim.serial, task: e.Task()}
		if e.State != event.Held {
			rec.at, rec.Due = t.now, t.now
		}
		var admitted store.Admitted
		if p := (pace{r, l}); e.State == event.Pending {
			admitted = p.prospects(a.Start)
			if admitted.Started {
				p.start(&rec)
			}
		}
		if !a.NoClaim {
			r.keys.hold(e.KeyHash, holder, time.Time{})
		}
		r.insert(rec, encoded)
		return admitted, nil
	})
}

// claim is what it takes to tell whether an event is new.
type claim struct {
	serial, token    string
	key, conflictKey idempotency.Digest
}

func claimOf(e *event.Event) claim {
	return claim{serial: e.ID.Serial(), token: e.Token, key: e.KeyHash, conflictKey: e.ConflictHash()}
}

// recognize reports whether the route has the event itself or, if byKey is set, a holder of its key.
func (c claim) recognize(r *route, byKey bool) (_ store.Admitted, known bool) {
	var held storedKey
	if byKey {
		held = r.keys.find(c.key)
	}
	if stored, ok := r.load(c.serial); ok || held.serial() == c.serial {
		return store.Admitted{Started: stored.State == event.Delivering && stored.Token == c.token}, true
	}
	key := c.key
	if byKey && held.holder == "" {
		key, held = c.conflictKey, replayedConflict(r, c.conflictKey)
	}
	if held.holder == "" {
		return store.Admitted{}, false
	}
	rec, ok := r.load(held.serial())
	unfinished := ok && !rec.State.Finished()
	if unfinished && !rec.copied {
		rec.copied = true
		r.save(rec)
	}
	// A key that doesn't expire belongs to an unfinished event that names it. If damage has
	// broken that tie, the holder is cut down to its serial, which reads as damaged.
	if held.expires.IsZero() && (!unfinished || rec.KeyHash != key) {
		held.holder = held.serial()
		r.keys.hold(key, held.holder, time.Time{})
	}
	return store.Admitted{Holder: event.DecodeHolder(held.holder)}, true
}

// replayedConflict returns the key of a conflict, if that conflict has been replayed.
func replayedConflict(r *route, conflictKey idempotency.Digest) storedKey {
	key := r.keys.find(conflictKey)
	if key.holder == "" {
		return key
	}
	if rec, stored := r.load(key.serial()); event.DecodeHolder(key.holder).Delivered || stored && rec.Cause != event.CauseConflict {
		return key
	}
	return storedKey{}
}

func checkRoom(r *route, l store.Limits, e *event.Event) error {
	m := &r.meta
	count := store.Stats{States: m.States}.Undelivered() + max(0, m.States[event.Dead]-l.MaxDead)
	if count >= l.MaxPending || m.Bytes+e.Size > l.MaxBytes {
		return store.ErrFull
	}
	if (m.Unrouted*10 >= l.MaxPending || m.UnroutedBytes*10 >= l.MaxBytes) && r.txn.get(r.paths(), string(e.Path[:])) == nil {
		return store.ErrUnknownPath
	}
	return nil
}
