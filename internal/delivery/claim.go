package delivery

import (
	"context"
	"errors"

	"github.com/hookguard/hookguard/internal/store"
)

var errMoving = errors.New("the file store is being moved to Redis")

// former returns the hub whose store is still to be emptied into this one, or nil.
func (e *Engine) former() *Hub {
	if e.moved.Load() {
		return nil
	}
	return e.Former
}

// holdStore keeps the store from being moved until release, or fails if its move has begun.
func (h *Hub) holdStore() (release func(), _ error) {
	h.claims.RLock()
	if h.successors.Load() > 0 {
		h.claims.RUnlock()
		return nil, errMoving
	}
	return h.claims.RUnlock, nil
}

// claimRecord is claim for a record.
func (e *Engine) claimRecord(ctx context.Context, s store.Swap) (string, error) {
	release, err := e.hub.holdStore()
	if err != nil {
		return "", err
	}
	defer release()
	if former := e.former(); former != nil {
		if stored, err := former.store.Load(ctx, s.Key); stored != "" || err != nil {
			return stored, err
		}
	}
	return e.store.Swap(ctx, s)
}

// claim admits an event, unless the former store knows its key. Keys reach the
// new store before they leave the old, so looking in this order misses none.
func (e *Engine) claim(ctx context.Context, r *Route, a store.Admission) (store.Admitted, error) {
	release, err := e.hub.holdStore()
	if err != nil {
		return store.Admitted{}, err
	}
	defer release()
	if former := e.former(); former != nil {
		// With no room allowed, this only looks.
		if admitted, err := former.store.Admit(ctx, store.Limits{}, a); admitted.Holder != nil || !errors.Is(err, store.ErrFull) {
			return admitted, err
		}
		if err := e.carryPauseOnce(ctx, r.Name); err != nil {
			return store.Admitted{}, err
		}
	}
	return e.store.Admit(ctx, r.Limits, a)
}

// Moving reports whether a former store is still to be emptied into this one.
func (e *Engine) Moving() bool { return e.former() != nil }
