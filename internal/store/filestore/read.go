package filestore

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"maps"

	bolt "go.etcd.io/bbolt"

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
		var events []*event.Event
		for serial := range descend(r.index, prefix, q) {
			if rec, ok := r.load(string(serial)); ok {
				events = append(events, r.event(rec, false))
			}
		}
		return events, nil
	})
}

// Reviews implements store.Store.
func (s *Store) Reviews(_ context.Context, q store.Query) ([]event.Review, error) {
	return view(s, func(t *txn) (reviews []event.Review, _ error) {
		for _, stored := range descend(t.route(q.Route).reviews, "", q) {
			review, err := store.DecodeReview(stored)
			t.check(err)
			reviews = append(reviews, review)
		}
		return reviews, nil
	})
}

// descend yields the serials after a prefix that lie in a query's bounds, newest first, with their values.
func descend(b *bolt.Bucket, prefix string, q store.Query) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		if b == nil {
			return
		}
		c := b.Cursor()
		step := c.Prev
		if past, _ := c.Seek([]byte(prefix + cmp.Or(q.Before, "~"))); past == nil {
			step = c.Last
		}
		for range q.Limit {
			key, value := step()
			if key == nil || bytes.Compare(key, []byte(prefix+q.From)) < 0 || !yield(key[len(prefix):], value) {
				return
			}
			step = c.Prev
		}
	}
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
