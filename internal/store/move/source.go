// Package move empties a file store into Redis while both are in use. Its Copier also restores backups.
package move

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// ErrMoving is the answer of a file whose move has begun.
var ErrMoving = errors.New("the file store is being moved to Redis")

// Source is a file store that can be moved. Every configuration that uses the file goes through
// the one Source, which refuses new keys while a move is on, so that none is claimed in both stores.
type Source struct {
	store.Source

	// users counts the configurations that have the file as their store, until their work is done.
	// clearing keeps one from starting just as the file is emptied.
	users    atomic.Int32
	clearing sync.Mutex
	// successors counts the running configurations that move the file. claims lets a new one wait out the claims under way.
	successors atomic.Int32
	claims     sync.RWMutex
	// copying is set while a successor takes events out.
	copying atomic.Bool
	// pausing keeps a resume from crossing with the copying of a pause to the new store.
	pausing *semaphore.Weighted
}

// NewSource wraps a file store.
func NewSource(file store.Source) *Source {
	return &Source{Source: file, pausing: semaphore.NewWeighted(1)}
}

// Use notes that a configuration has the file as its store, until done is called. No move goes on meanwhile.
func (s *Source) Use() (done func()) {
	s.clearing.Lock()
	defer s.clearing.Unlock()
	s.users.Add(1)
	return sync.OnceFunc(func() { s.users.Add(-1) })
}

// NeedsMove reports whether the file holds anything, or may yet. An empty one is wiped, in case that was never finished.
func (s *Source) NeedsMove(ctx context.Context) bool {
	if s.users.Load() > 0 {
		return true
	}
	routes, routesErr := s.Routes(ctx)
	records, more, recordsErr := s.Entries(ctx, "", "")
	return len(routes)+len(records)+len(more) > 0 || routesErr != nil || recordsErr != nil || s.Wipe(ctx) != nil
}

// unlessMoving keeps a move from beginning while claim runs, or fails if one has.
func (s *Source) unlessMoving(claim func() error) error {
	s.claims.RLock()
	defer s.claims.RUnlock()
	if s.successors.Load() > 0 {
		return ErrMoving
	}
	return claim()
}

// Admit implements store.Store.
func (s *Source) Admit(ctx context.Context, l store.Limits, a store.Admission) (admitted store.Admitted, err error) {
	err = s.unlessMoving(func() (err error) {
		admitted, err = s.Source.Admit(ctx, l, a)
		return err
	})
	return admitted, err
}

// AdmitAll implements store.Store.
func (s *Source) AdmitAll(ctx context.Context, all []store.Entrant) (results []store.Admitted, err error) {
	err = s.unlessMoving(func() (err error) {
		results, err = s.Source.AdmitAll(ctx, all)
		return err
	})
	return results, err
}

// Swap implements store.Records.
func (s *Source) Swap(ctx context.Context, swap store.Swap) (stored string, err error) {
	if !swap.Claim {
		return s.Source.Swap(ctx, swap)
	}
	err = s.unlessMoving(func() (err error) {
		stored, err = s.Source.Swap(ctx, swap)
		return err
	})
	return stored, err
}

// SetPaused implements store.Store.
func (s *Source) SetPaused(ctx context.Context, route string, path event.Path, paused bool) error {
	return s.unlessMoving(func() error { return s.Source.SetPaused(ctx, route, path, paused) })
}

// Lease implements store.Store. After a reload back to the file, it hands out nothing until the move has stopped.
func (s *Source) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	if s.copying.Load() {
		return store.Batch{Next: event.Never}, nil
	}
	return s.Source.Lease(ctx, l, w)
}
