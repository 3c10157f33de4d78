package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Routes implements store.Store.
func (s *Store) Routes(ctx context.Context) ([]string, error) {
	routes, err := s.client.SMembers(ctx, s.prefix+"routes").Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	slices.Sort(routes)
	return routes, nil
}

// Holder implements store.Store.
func (s *Store) Holder(ctx context.Context, route string, slot idempotency.Digest) (*event.Holder, error) {
	record, err := s.get(ctx, s.key(route, "k:"+slotName(slot)))
	if record == "" {
		return nil, err
	}
	return event.DecodeHolder(record)
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	r, err := s.read(ctx, getScript, id.Route(), id.Serial())
	if err != nil {
		return nil, err
	}
	stored, err := decodeEvent(id, r.list(1))
	return stored.Event, err
}

func stateIndex(state event.State) string       { return "in:" + string(state) }
func causeIndex(cause retrypolicy.Cause) string { return "in:dead:" + string(cause) }

// List implements store.Store.
func (s *Store) List(ctx context.Context, q store.Query) ([]*event.Event, error) {
	index, prefix := stateIndex(q.State), ""
	switch {
	case q.Key != "":
		index, prefix = "keys", store.KeyTag(q.Key)
	case q.Cause != "":
		index = causeIndex(q.Cause)
	}
	r, err := s.read(ctx, listScript, q.Route, index, prefix, q.From, cmp.Or(q.Before, "~"), q.Limit)
	if err != nil {
		return nil, err
	}
	var events []*event.Event
	for i := 1; i < len(r); i += 2 {
		stored, err := decodeEvent(event.JoinID(q.Route, r.text(i)), r.list(i+1))
		if err != nil {
			return nil, err
		}
		events = append(events, stored.Event)
	}
	return events, nil
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context, route string) (store.Stats, error) {
	var indexes []any
	for _, state := range event.States {
		indexes = append(indexes, stateIndex(state))
	}
	for _, cause := range event.Causes {
		indexes = append(indexes, causeIndex(cause))
	}
	r, err := s.read(ctx, statsScript, route, indexes...)
	if err != nil {
		return store.Stats{}, err
	}
	stats := store.Stats{
		States: map[event.State]int64{}, Causes: map[retrypolicy.Cause]int64{},
		Bytes: r.number(1), OldestDue: r.duration(2), Paused: r.flag(3), BreakerOpen: r.flag(4),
	}
	sizes := r[5:]
	for i, state := range event.States {
		stats.States[state] = sizes.number(i)
	}
	for i, cause := range event.Causes {
		if n := sizes.number(len(event.States) + i); n > 0 {
			stats.Causes[cause] = n
		}
	}
	return stats, nil
}

// Reviews implements store.Store.
func (s *Store) Reviews(ctx context.Context, q store.Query) ([]event.Review, error) {
	r, err := s.read(ctx, reviewsScript, q.Route, q.From, cmp.Or(q.Before, "~"), q.Limit)
	if err != nil {
		return nil, err
	}
	stored := r.list(1)
	reviews := make([]event.Review, len(stored))
	for i := range stored {
		if reviews[i], err = store.DecodeReview([]byte(stored.text(i))); err != nil {
			return nil, err
		}
	}
	return reviews, nil
}
