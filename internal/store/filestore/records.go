package filestore

import (
	"context"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

// Records expire as slots do, so they are the slots of a route that no configuration can name.
const recordsRoute = "/records"

// Load implements store.Records.
func (s *Store) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	return view(ctx, s, func(t *txn) (string, error) { return t.route(recordsRoute).holder(key), nil })
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, swap store.Swap) (string, error) {
	return update(ctx, s, func(t *txn) (string, error) {
		r := t.route(recordsRoute)
		if current := r.holder(swap.Key); current != swap.Old {
			return current, nil
		}
		r.sweep()
		if swap.New == "" {
			r.release(swap.Key)
		} else {
			r.hold(swap.Key, []byte(swap.New), r.now.Add(swap.TTL))
		}
		return swap.New, nil
	})
}
