package filestore

import (
	"context"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

// Records expire as keys do, so they are the keys of a route that no configuration can name.
const recordsRoute = "/records"

// Load implements store.Records.
func (s *Store) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	return view(ctx, s, func(t *txn) (string, error) { return t.route(recordsRoute).keys.find(key).holder, nil })
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, swap store.Swap) (string, error) {
	return update(ctx, s, func(t *txn) (string, error) {
		records := t.route(recordsRoute).keys
		if current := records.find(swap.Key).holder; current != swap.Old {
			return current, nil
		}
		records.sweep()
		if swap.New == "" {
			records.release(swap.Key)
		} else {
			records.hold(swap.Key, swap.New, t.now.Add(swap.TTL))
		}
		return swap.New, nil
	})
}
