package filestore

import (
	"cmp"
	"context"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

// Entries implements store.Source.
func (s *Store) Entries(name string, after []byte, limit int) ([]store.Entry, error) {
	return view(context.Background(), s, func(t *txn) (entries []store.Entry, _ error) {
		r := t.route(cmp.Or(name, recordsRoute))
		for key := range r.ascend(r.slots, string(after)) {
			if len(entries) >= limit {
				break
			}
			entry := store.Entry{Key: idempotency.Digest([]byte(key))}
			if entry.Value = r.holder(entry.Key); entry.Value == "" || key == string(after) {
				continue
			}
			if expires := unstamp(r.get(r.slots, key)); !expires.IsZero() {
				entry.TTL = expires.Sub(t.now)
			}
			entries = append(entries, entry)
		}
		return entries, nil
	})
}

// Clear implements store.Source.
func (s *Store) Clear(ctx context.Context) error {
	_, err := update(ctx, s, func(t *txn) (int, error) {
		t.clear()
		return 0, nil
	})
	return err
}
