package store

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// Entry is a slot or a record, as it is stored.
type Entry struct {
	Key   idempotency.Digest
	Value string
	// TTL is zero for a slot that doesn't expire.
	TTL time.Duration
}

// Source is a store that can hand all it holds to a Target.
type Source interface {
	Store
	// Entries returns up to limit of a route's slots, or for the route "" of the
	// records, in the order of their keys, from the first past after.
	Entries(route string, after []byte, limit int) ([]Entry, error)
	// Clear deletes everything.
	Clear(ctx context.Context) error
}

// Target is a store that can take over from a Source. It keeps what it already has.
type Target interface {
	Store
	RestoreEntries(ctx context.Context, route string, entries []Entry) error
	RestoreReviews(ctx context.Context, route string, reviews []event.Review) error
}
