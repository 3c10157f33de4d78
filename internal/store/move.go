package store

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// Entry is a key or a record, as it is stored.
type Entry struct {
	Key   idempotency.Digest
	Value string
	// TTL is zero for a key that doesn't expire.
	TTL time.Duration
}

// Source is a store that can hand over all that it holds: a file that is moved, or the spool.
type Source interface {
	Store
	// Entries returns up to limit of a route's keys, or for the route "" of the
	// records, in the order of their hashes, from the first past after.
	Entries(route string, after []byte, limit int) ([]Entry, error)
	// Recognize is the first half of Admit. It reports whether the store has the event itself or
	// a holder of its key, which can then no longer be forgotten. It stores no event.
	Recognize(ctx context.Context, a Admission) (_ Admitted, known bool, _ error)
	// Drop deletes an event that has the given token, and frees its key.
	Drop(ctx context.Context, id event.ID, token string) error
	// Clear deletes everything.
	Clear(ctx context.Context) error
	// Wipe overwrites what has been deleted, so that it is in no byte of the file.
	Wipe(ctx context.Context) error
}

// Target is a store that can take over from a Source. It keeps what it already has.
type Target interface {
	Store
	RestoreEntries(ctx context.Context, route string, entries []Entry) error
	RestoreReviews(ctx context.Context, route string, reviews []event.Review) error
}
