package deadletter

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/store"
)

// Compare says how a conflict's body differs from that of the first event with its key. It returns nil if either is gone.
func Compare(ctx context.Context, s store.Store, conflict *event.Event) (*readable.Comparison, error) {
	if conflict.Progress.ConflictsWith == "" || conflict.BodyGone() {
		return nil, nil
	}
	first, err := s.Get(ctx, conflict.Progress.ConflictsWith)
	if err != nil || first.BodyGone() || first.Damage.Unsendable() {
		return nil, err
	}
	return readable.Compare(first.Request.Header, first.Body, conflict.Request.Header, conflict.Body), nil
}
