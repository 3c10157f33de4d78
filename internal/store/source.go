package store

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
)

// Source is a store that can give up all that it holds: a file that is moved, or the spool.
type Source interface {
	Store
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

// Successor is a store that a Source is being moved into.
type Successor interface {
	// GetMovedOrNot is Get, also for an event that is still in the source, where it can't be changed.
	GetMovedOrNot(ctx context.Context, id event.ID) (*event.Event, error)
}
