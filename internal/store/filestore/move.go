package filestore

import (
	"bytes"
	"cmp"
	"context"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

// Entries implements store.Source.
func (s *Store) Entries(name string, after []byte, limit int) ([]store.Entry, error) {
	return view(s, func(t *txn) (entries []store.Entry, _ error) {
		r := t.route(cmp.Or(name, recordsRoute))
		if r.slots == nil {
			return nil, nil
		}
		c := r.slots.Cursor()
		for key, stored := c.Seek(after); key != nil && len(entries) < limit; key, stored = c.Next() {
			entry := store.Entry{Key: idempotency.Digest(key)}
			if entry.Value = r.holder(entry.Key); entry.Value == "" || bytes.Equal(key, after) {
				continue
			}
			if expires := unstamp(stored); !expires.IsZero() {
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
		t.check(t.tx.DeleteBucket(bucketRoutes))
		_, err := t.tx.CreateBucket(bucketRoutes)
		t.check(err)
		t.dirty = true
		clear(t.routes)
		return 0, nil
	})
	return err
}
