package access

import (
	"context"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Confine returns the store as a user has it: other routes are empty, and writes need the right to act.
func Confine(s store.Store, g *Grant) store.Store {
	if g == nil {
		return s
	}
	return confined{whole: s, grant: g}
}

// confined embeds nothing, so that a new method of the store doesn't compile until it has its check here.
type confined struct {
	whole store.Store
	grant *Grant
}

func (c confined) Routes(ctx context.Context) ([]string, error) {
	names, err := c.whole.Routes(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return !c.grant.Sees(name) }), err
}

func (c confined) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	if !c.grant.Sees(id.Route()) {
		return nil, store.ErrNotFound
	}
	return c.whole.Get(ctx, id)
}

func (c confined) Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error) {
	if !c.grant.Sees(route) {
		return nil, nil
	}
	return c.whole.Holder(ctx, route, key)
}

func (c confined) List(ctx context.Context, q store.Query) ([]*event.Event, error) {
	if !c.grant.Sees(q.Route) {
		return nil, nil
	}
	return c.whole.List(ctx, q)
}

func (c confined) Reviews(ctx context.Context, q store.Query) ([]event.Review, error) {
	if !c.grant.Sees(q.Route) {
		return nil, nil
	}
	return c.whole.Reviews(ctx, q)
}

func (c confined) Stats(ctx context.Context, route string) (store.Stats, error) {
	if !c.grant.Sees(route) {
		return store.Stats{}, nil
	}
	return c.whole.Stats(ctx, route)
}

func (c confined) Traces(ctx context.Context, q store.TraceQuery) ([]store.Trace, string, error) {
	if !c.grant.Sees(q.Route) {
		return nil, "", nil
	}
	return c.whole.Traces(ctx, q)
}

func (c confined) Entries(ctx context.Context, route, cursor string) ([]store.Entry, string, error) {
	if !c.grant.Sees(route) {
		return nil, "", nil
	}
	return c.whole.Entries(ctx, route, cursor)
}

// Load can't tell whose a record is. Those who read one for a route take its name from Routes.
func (c confined) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	return c.whole.Load(ctx, key)
}

func (c confined) Swap(ctx context.Context, s store.Swap) (string, error) {
	if !c.grant.Acts() {
		return "", ErrDenied
	}
	return c.whole.Swap(ctx, s)
}

func (c confined) Apply(ctx context.Context, l store.Limits, change store.Change) (store.Applied, error) {
	if !c.grant.ActsOn(change.Event.ID.Route()) {
		return store.Applied{}, ErrDenied
	}
	return c.whole.Apply(ctx, l, change)
}

func (g *Grant) write(route string, change func() error) error {
	if !g.ActsOn(route) {
		return ErrDenied
	}
	return change()
}

func (c confined) SetPaused(ctx context.Context, route string, path event.Path, paused bool) error {
	return c.grant.write(route, func() error { return c.whole.SetPaused(ctx, route, path, paused) })
}

func (c confined) SetPace(ctx context.Context, route string, every time.Duration) error {
	return c.grant.write(route, func() error { return c.whole.SetPace(ctx, route, every) })
}

func (c confined) PutReviews(ctx context.Context, route string, reviews []event.Review) error {
	return c.grant.write(route, func() error { return c.whole.PutReviews(ctx, route, reviews) })
}

func (c confined) DropReply(ctx context.Context, id event.ID, key idempotency.Digest) error {
	return c.grant.write(id.Route(), func() error { return c.whole.DropReply(ctx, id, key) })
}

func (c confined) Compact(ctx context.Context) ([]store.Compacted, error) {
	if !c.grant.ActsOn(Everything) {
		return nil, ErrDenied
	}
	return c.whole.Compact(ctx)
}

// The rest is the work of senders, workers and a restore, and of no user.

func (confined) Register(context.Context, string) error { return ErrDenied }
func (confined) Close() error                           { return ErrDenied }

func (confined) Admit(context.Context, store.Limits, store.Admission) (store.Admitted, error) {
	return store.Admitted{}, ErrDenied
}

func (confined) AdmitAll(context.Context, []store.Entrant) ([]store.Admitted, error) {
	return nil, ErrDenied
}

func (confined) Lease(context.Context, store.Limits, store.Want) (store.Batch, error) {
	return store.Batch{}, ErrDenied
}

func (confined) Seal(context.Context, store.Limits, store.Sealing) error     { return ErrDenied }
func (confined) Renew(context.Context, store.Limits, event.ID, string) error { return ErrDenied }
func (confined) RestoreEntries(context.Context, string, []store.Entry) error { return ErrDenied }

func (confined) RestoreTraces(context.Context, store.Limits, string, []store.Trace) error {
	return ErrDenied
}
