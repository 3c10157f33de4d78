package filestore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Routes implements store.Store.
func (s *Store) Routes(ctx context.Context) ([]string, error) {
	return view(ctx, s, func(t *txn) ([]string, error) { return t.routeNames(), nil })
}

// Holder implements store.Store.
func (s *Store) Holder(ctx context.Context, name string, key idempotency.Digest) (*event.Holder, error) {
	return view(ctx, s, func(t *txn) (*event.Holder, error) {
		// Without opening the route, whose counters take longer to read than the key.
		if holder := (keys{txn: t, table: tableOf(name, keysTable)}).find(key).holder; holder != "" {
			return event.DecodeHolder(holder), nil
		}
		return nil, nil
	})
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	return view(ctx, s, func(t *txn) (*event.Event, error) {
		r := t.route(id.Route())
		if rec, ok := r.load(id.Serial()); ok {
			return r.event(rec, true), nil
		}
		return nil, store.ErrNotFound
	})
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, q store.Query) ([]*event.Event, error) {
	return view(ctx, s, func(t *txn) ([]*event.Event, error) {
		r := t.route(q.Route)
		index := r.inState(q.State)
		switch {
		case q.Key != "":
			index = r.byKey(store.KeyTag(q.Key))
		case q.Cause != "":
			index = r.byCause(q.Cause)
		case q.Busy:
			index = r.busy()
		}
		var serials []string
		switch {
		case q.Group != idempotency.Digest{}:
			serials = groups{route: r}.front(q.Group, q.Limit)
		case q.Key == "" && q.AnyOf != nil:
			for _, state := range q.AnyOf {
				serials = append(serials, t.page(r.inState(state), q)...)
			}
			slices.SortFunc(serials, func(a, b string) int { return strings.Compare(b, a) })
			serials = serials[:min(len(serials), q.Limit)]
		default:
			serials = t.page(index, q)
		}
		var events []*event.Event
		room := int64(store.MaxListBytes)
		for _, serial := range serials {
			if rec, ok := r.load(serial); ok {
				whole := q.Bodies && rec.Size <= min(room, store.MaxInlineBytes)
				if events = append(events, r.event(rec, whole)); whole {
					room -= rec.Size
				}
			}
		}
		return events, nil
	})
}

// Reviews implements store.Store.
func (s *Store) Reviews(ctx context.Context, q store.Query) ([]event.Review, error) {
	return view(ctx, s, func(t *txn) (reviews []event.Review, _ error) {
		r := t.route(q.Route)
		for _, serial := range t.page(r.reviews, q) {
			stored, whole := t.lookUp(r.reviews, serial)
			if !whole {
				stored = []byte(serial)
			}
			reviews = append(reviews, store.DecodeReview(stored))
		}
		return reviews, nil
	})
}

// page returns a table's serials that lie in a query's bounds, newest first.
func (t *txn) page(in table, q store.Query) (serials []string) {
	for serial := range t.descend(in, cmp.Or(q.Before, "~")) {
		if serial < q.From || len(serials) >= q.Limit {
			break
		}
		serials = append(serials, serial)
	}
	return serials
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context, name string) (store.Stats, error) {
	return view(ctx, s, func(t *txn) (store.Stats, error) {
		r := t.route(name)
		m := r.meta
		maps.DeleteFunc(m.Causes, func(_ retrypolicy.Cause, n int64) bool { return n == 0 })
		stats := store.Stats{States: m.States, Causes: m.Causes, Busy: m.Busy, Bytes: m.Bytes, ReplyBytes: m.ReplyBytes, Paused: m.Paused, BreakerOpen: m.Breaker.Open()}
		if oldest, ok := r.due().earliest(); ok {
			stats.OldestDue = max(0, t.now.Sub(oldest.at))
			stats.OldestUnpaused = stats.OldestDue
		}
		stats.InLine, stats.Behind, stats.Gathering, stats.Pace = m.InLine, m.Behind, m.Gathering, m.Pace
		for state, count := range m.States {
			if count > 0 && state.Undelivered() {
				first, _ := t.first(r.inState(state))
				stats.Oldest = min(cmp.Or(stats.Oldest, first), first)
			}
		}
		r.describePaths(&stats)
		return stats, nil
	})
}
