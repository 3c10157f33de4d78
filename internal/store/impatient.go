package store

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// Impatient is a store for a person who waits. Work of many calls may take long, but each call gets only Timeout, so that an outage shows at once.
type Impatient struct{ Store }

func promptly[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return call(ctx)
}

// Get implements Store. It learns an event's size first, since a large body takes longer.
func (s Impatient) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	listed, err := s.List(ctx, Query{Route: id.Route(), AnyOf: event.States, From: id.Serial(), Before: id.Serial() + "0", Bodies: true, Limit: 1})
	var size int64
	switch {
	case err != nil:
		return nil, err
	case len(listed) > 0 && listed[0].Body != nil:
		return listed[0], nil
	case len(listed) > 0:
		size = listed[0].Size
	}
	ctx, cancel := context.WithTimeout(ctx, TimeoutFor(size))
	defer cancel()
	return s.Store.Get(ctx, id)
}

// List implements Store.
func (s Impatient) List(ctx context.Context, q Query) ([]*event.Event, error) {
	return promptly(ctx, func(ctx context.Context) ([]*event.Event, error) { return s.Store.List(ctx, q) })
}

// Routes implements Store.
func (s Impatient) Routes(ctx context.Context) ([]string, error) {
	return promptly(ctx, s.Store.Routes)
}

// Holder implements Store.
func (s Impatient) Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error) {
	return promptly(ctx, func(ctx context.Context) (*event.Holder, error) { return s.Store.Holder(ctx, route, key) })
}

// Reviews implements Store.
func (s Impatient) Reviews(ctx context.Context, q Query) ([]event.Review, error) {
	return promptly(ctx, func(ctx context.Context) ([]event.Review, error) { return s.Store.Reviews(ctx, q) })
}

// Stats implements Store.
func (s Impatient) Stats(ctx context.Context, route string) (Stats, error) {
	return promptly(ctx, func(ctx context.Context) (Stats, error) { return s.Store.Stats(ctx, route) })
}

// Load implements Records.
func (s Impatient) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	return promptly(ctx, func(ctx context.Context) (string, error) { return s.Store.Load(ctx, key) })
}

// Swap implements Records.
func (s Impatient) Swap(ctx context.Context, swap Swap) (string, error) {
	return promptly(ctx, func(ctx context.Context) (string, error) { return s.Store.Swap(ctx, swap) })
}

// Apply implements Store.
func (s Impatient) Apply(ctx context.Context, l Limits, c Change) (Applied, error) {
	var carried int64
	if c.NewRequest {
		carried = c.Event.Size
	}
	ctx, cancel := context.WithTimeout(ctx, TimeoutFor(carried))
	defer cancel()
	return s.Store.Apply(ctx, l, c)
}

// SetPaused implements Store.
func (s Impatient) SetPaused(ctx context.Context, route string, path event.Path, paused bool) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.Store.SetPaused(ctx, route, path, paused)
}

// SetPace implements Store.
func (s Impatient) SetPace(ctx context.Context, route string, every time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.Store.SetPace(ctx, route, every)
}

// Entries implements Archive. A page may have large replies.
func (s Impatient) Entries(ctx context.Context, route, cursor string) ([]Entry, string, error) {
	ctx, cancel := context.WithTimeout(ctx, TimeoutFor(MaxBatchBytes))
	defer cancel()
	return s.Store.Entries(ctx, route, cursor)
}

// PutReviews implements Archive.
func (s Impatient) PutReviews(ctx context.Context, route string, reviews []event.Review) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.Store.PutReviews(ctx, route, reviews)
}

// DropReply implements Archive.
func (s Impatient) DropReply(ctx context.Context, id event.ID, key idempotency.Digest) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.Store.DropReply(ctx, id, key)
}

// Traces implements Archive.
func (s Impatient) Traces(ctx context.Context, q TraceQuery) ([]Trace, string, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.Store.Traces(ctx, q)
}
