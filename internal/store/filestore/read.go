package filestore

import (
	"bytes"
	"cmp"
	"context"
	"maps"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Routes implements store.Store.
func (s *Store) Routes(context.Context) ([]string, error) {
	return view(s, func(t *txn) ([]string, error) { return t.routeNames(), nil })
}

// Holder implements store.Store.
func (s *Store) Holder(_ context.Context, name string, slot idempotency.Digest) (*event.Holder, error) {
	return view(s, func(t *txn) (*event.Holder, error) {
		if holder := t.route(name).holder(slot); holder != "" {
			return event.DecodeHolder(holder)
		}
		return nil, nil
	})
}

// Get implements store.Store.
func (s *Store) Get(_ context.Context, id event.ID) (*event.Event, error) {
	return view(s, func(t *txn) (*event.Event, error) {
		r := t.route(id.Route())
		if rec, ok := r.load(id.Serial()); ok {
			return r.event(rec, true), nil
		}
		return nil, store.ErrNotFound
	})
}

// List implements store.Store.
func (s *Store) List(_ context.Context, q store.Query) ([]*event.Event, error) {
	prefix := stateIndex(q.State)
	switch {
	case q.Key != "":
		prefix = keyIndex(q.Key)
	case q.Cause != "":
		prefix = causeIndex(q.Cause)
	}
	return view(s, func(t *txn) ([]*event.Event, error) {
		r := t.route(q.Route)
		if r.index == nil {
			return nil, nil
		}
		c := r.index.Cursor()
		key, _ := c.Seek([]byte(prefix + cmp.Or(q.Before, "~")))
		if key == nil {
			key, _ = c.Last()
		} else {
			key, _ = c.Prev()
		}
		var events []*event.Event
		for from := []byte(prefix + q.From); len(events) < q.Limit && bytes.Compare(key, from) >= 0; key, _ = c.Prev() {
			if rec, ok := r.load(string(key[len(prefix):])); ok {
				events = append(events, r.event(rec, false))
			}
		}
		return events, nil
	})
}

// Stats implements store.Store.
func (s *Store) Stats(_ context.Context, name string) (store.Stats, error) {
	return view(s, func(t *txn) (store.Stats, error) {
		r := t.route(name)
		m := r.meta
		maps.DeleteFunc(m.Causes, func(_ retrypolicy.Cause, n int64) bool { return n == 0 })
		stats := store.Stats{States: m.States, Causes: m.Causes, Bytes: m.Bytes, Paused: m.Paused, BreakerOpen: m.Breaker.Open()}
		if oldest, _, ok := r.earliest(due); ok {
			stats.OldestDue = max(0, t.now.Sub(oldest))
		}
		return stats, nil
	})
}
