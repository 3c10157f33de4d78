package filestore

import (
	"cmp"
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// archive implements store.Archive.
type archive struct{ s *Store }

// entriesPage is how many keys one call looks at.
const entriesPage = 256

func (a archive) Entries(ctx context.Context, name, cursor string) (_ []store.Entry, next string, _ error) {
	type page struct {
		entries []store.Entry
		next    string
	}
	p, err := view(ctx, a.s, func(t *txn) (p page, _ error) {
		keys, seen := t.route(cmp.Or(name, recordsRoute)).keys, 0
		for hash := range t.ascend(keys.table, cursor) {
			if seen++; seen > entriesPage {
				p.next = hash
				break
			}
			entry := store.Entry{Key: idempotency.Digest([]byte(hash))}
			key := keys.find(entry.Key)
			if entry.Value = key.holder; !key.expires.IsZero() {
				entry.TTL = key.expires.Sub(t.now)
			}
			// A record always expires, unless it is damaged.
			if entry.Value != "" && (name != "" || entry.TTL > 0) {
				p.entries = append(p.entries, entry)
			}
		}
		return p, nil
	})
	return p.entries, p.next, err
}

// change runs a write that has no answer.
func (a archive) change(ctx context.Context, name string, write func(*route)) error {
	_, err := update(ctx, a.s, func(t *txn) (*route, error) {
		write(t.route(name))
		return nil, nil
	})
	return err
}

func (a archive) RestoreEntries(ctx context.Context, name string, entries []store.Entry) error {
	return a.change(ctx, cmp.Or(name, recordsRoute), func(r *route) {
		for _, entry := range entries {
			if r.keys.find(entry.Key).holder != "" {
				continue
			}
			key := storedKey{holder: entry.Value}
			if entry.TTL > 0 {
				key.expires = r.txn.now.Add(entry.TTL).Truncate(time.Microsecond)
			}
			if r.keys.hold(entry.Key, key.holder, key.expires); name != "" {
				r.keys.countReply(string(entry.Key[:]), key)
			}
		}
	})
}

func (a archive) PutReviews(ctx context.Context, name string, reviews []event.Review) (err error) {
	encoded := make([][]byte, len(reviews))
	for i, review := range reviews {
		if encoded[i], err = store.EncodeReview(review); err != nil {
			return err
		}
	}
	return a.change(ctx, name, func(r *route) {
		for _, review := range encoded {
			r.keepReview(review)
		}
	})
}

func (a archive) DropReply(ctx context.Context, id event.ID, key idempotency.Digest) error {
	return a.change(ctx, id.Route(), func(r *route) { r.keys.dropReply(key, id.Serial()) })
}
