package store

import (
	"cmp"
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// Archive is the work on what a store keeps beside its events: for a move, a backup, a search or an erasure.
//
// A call that pages starts with the cursor "", and returns "" after the last page. A page may be empty, or repeat an item.
type Archive interface {
	// Entries returns a page of a route's keys, or for the route "" of the records.
	Entries(ctx context.Context, route, cursor string) (_ []Entry, next string, _ error)
	// RestoreEntries keeps those that the store has already.
	RestoreEntries(ctx context.Context, route string, entries []Entry) error
	Traces(ctx context.Context, q TraceQuery) (_ []Trace, next string, _ error)
	// RestoreTraces follows RestoreEntries, and takes those whose events still have their keys.
	RestoreTraces(ctx context.Context, l Limits, route string, traces []Trace) error
	// PutReviews replaces any that have the same serials.
	PutReviews(ctx context.Context, route string, reviews []event.Review) error
	// DropReply takes the reply from a key, if that finished event holds it.
	DropReply(ctx context.Context, id event.ID, key idempotency.Digest) error
	// Compact rewrites the store's files, so that what has been deleted is in no byte of them.
	Compact(ctx context.Context) ([]Compacted, error)
}

// Entry is a key or a record, as it is stored.
type Entry struct {
	Key   idempotency.Digest
	Value string
	// TTL is zero for a key that doesn't expire.
	TTL time.Duration
}

// Compacted describes one file, or one Redis server, after Compact.
type Compacted struct {
	Name string `json:"name"`
	// The sizes are 0 for a Redis that has no append-only file.
	BytesBefore int64 `json:"bytes_before"`
	BytesAfter  int64 `json:"bytes_after"`
	// Note says what is left for an admin to do.
	Note string `json:"note,omitzero"`
}

// CompactError says why a store that works could not be compacted.
type CompactError struct{ Err error }

func (e CompactError) Error() string { return e.Err.Error() }
func (e CompactError) Unwrap() error { return e.Err }

// eachPage calls visit with each page that read returns, up to the first error.
func eachPage[T any](read func(cursor string) ([]T, string, error), visit func([]T) error) error {
	for cursor := ""; ; {
		page, next, err := read(cursor)
		if err == nil && len(page) > 0 {
			err = visit(page)
		}
		if cursor = next; err != nil || cursor == "" {
			return err
		}
	}
}

// EachEntry calls visit with each page of a route's keys, or for the route "" of the records.
func EachEntry(ctx context.Context, a Archive, route string, visit func([]Entry) error) error {
	return eachPage(func(cursor string) ([]Entry, string, error) { return a.Entries(ctx, route, cursor) }, visit)
}

// EachTrace is EachEntry for traces.
func EachTrace(ctx context.Context, a Archive, route string, visit func([]Trace) error) error {
	return eachPage(func(cursor string) ([]Trace, string, error) {
		return a.Traces(ctx, TraceQuery{Route: route, Cursor: cursor})
	}, visit)
}

const eachPageSize = 256

// EachReview calls visit with each page of the decisions that a query selects, newest first.
func EachReview(ctx context.Context, s Store, q Query, visit func([]event.Review) error) error {
	return eachListed(q, func(q Query) ([]event.Review, error) { return s.Reviews(ctx, q) }, func(r event.Review) string { return r.Serial }, visit)
}

// EachEvent is EachReview for events.
func EachEvent(ctx context.Context, s Store, q Query, visit func([]*event.Event) error) error {
	return eachListed(q, func(q Query) ([]*event.Event, error) { return s.List(ctx, q) }, func(e *event.Event) string { return e.ID.Serial() }, visit)
}

func eachListed[T any](q Query, list func(Query) ([]T, error), serial func(T) string, visit func([]T) error) error {
	q.Limit = eachPageSize
	return eachPage(func(cursor string) ([]T, string, error) {
		q.Before = cmp.Or(cursor, q.Before)
		page, err := list(q)
		if len(page) == 0 {
			return nil, "", err
		}
		return page, serial(page[len(page)-1]), err
	}, visit)
}
