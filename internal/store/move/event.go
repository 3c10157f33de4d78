package move

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// eventMover takes single events from one store to the other.
type eventMover struct {
	from   store.Source
	to     store.Store
	routes route.Table
}

// move stores an event as parked, gives it its real state, and deletes the
// original. After a crash anywhere, running it again finishes the job.
func (m eventMover) move(ctx context.Context, id event.ID) error {
	original, err := m.from.Get(ctx, id)
	if err != nil {
		return err
	}
	if err := m.restore(ctx, m.routes.OrDefault(id.Route()), *original); err != nil {
		return err
	}
	return m.from.Drop(ctx, id, original.Token)
}

func (m eventMover) restore(ctx context.Context, r *route.Route, ev event.Event) error {
	return Copier{To: m.to, Key: m.keyOf}.Copy(ctx, r, ev)
}

// keyOf returns the key of an unfinished event that holds it.
func (m eventMover) keyOf(ctx context.Context, ev *event.Event) (*event.Holder, error) {
	holder, err := m.from.Holder(ctx, ev.ID.Route(), ev.KeyHash)
	if err != nil || holder == nil || holder.Serial != ev.ID.Serial() || holder.Damaged || ev.State.Finished() {
		return nil, err
	}
	return holder, nil
}
