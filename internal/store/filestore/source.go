package filestore

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Recognize implements store.Source.
func (s *Store) Recognize(ctx context.Context, a store.Admission) (store.Admitted, bool, error) {
	route, claim := a.Event.ID.Route(), claimOf(a.Event)
	admitted, err := update(ctx, s, func(t *txn) (*store.Admitted, error) {
		// Opening a route would create it, and a file that has been cleared must stay empty.
		if t.get(routeMetas, route) == nil {
			return nil, nil
		}
		if admitted, known := claim.recognize(t.route(route), !a.NoClaim); known {
			return &admitted, nil
		}
		return nil, nil
	})
	if admitted == nil {
		return store.Admitted{}, false, err
	}
	return *admitted, true, nil
}

// Drop implements store.Source.
func (s *Store) Drop(ctx context.Context, id event.ID, token string) error {
	_, err := update(ctx, s, func(t *txn) (record, error) {
		r := t.route(id.Route())
		rec, ok := r.load(id.Serial())
		switch {
		case !ok:
			return rec, store.ErrNotFound
		case rec.Token != token:
			return rec, store.ErrStale
		}
		if r.keys.find(rec.KeyHash).serial() == rec.serial {
			r.keys.release(rec.KeyHash)
		}
		if r.meta.Probe == rec.serial {
			r.meta.Probe = ""
		}
		r.leave(rec)
		r.erase(rec.serial)
		if rec.Place != 0 {
			groups{route: r}.advance(rec.Group) // in case an admin goes back to the file
		}
		return rec, nil
	})
	return err
}

// Clear implements store.Source.
func (s *Store) Clear(ctx context.Context) error {
	_, err := update(ctx, s, func(t *txn) (int, error) {
		t.clear()
		return 0, nil
	})
	return err
}

// Wipe implements store.Source. Every other call waits while it reads the file.
func (s *Store) Wipe(ctx context.Context) error {
	return s.loop.alone(ctx, func(d *database) error { return d.use(d.wipe) })
}
