package move

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Store is the new store, with the keys and pauses of the file laid over it until the move is done.
type Store struct {
	store.Store
	from *Source

	// emptied is set once the file has nothing left to look up, and wiped once the move is done.
	emptied, wiped, stopped atomic.Bool
	// pausesCopied holds the routes whose pause, if they had one in the file, is in the new store.
	pausesCopied sync.Map
}

// Begin starts a move: until Stop, the file takes no new key.
func Begin(from *Source, to store.Store) *Store {
	from.claims.Lock()
	defer from.claims.Unlock()
	from.successors.Add(1)
	return &Store{Store: to, from: from}
}

// Stop gives the file back, in case the next configuration uses it. It doesn't wait
// for the new store, which may be the very reason that an admin goes back.
func (s *Store) Stop() {
	if !s.stopped.Swap(true) {
		s.from.successors.Add(-1)
	}
}

// Moving reports whether the move is still to be finished.
func (s *Store) Moving() bool { return !s.wiped.Load() }

var errBackOnFile = errors.New("the configuration has gone back to the file store")

// mayClaim refuses a request that outlasts its configuration, once the file takes keys again.
func (s *Store) mayClaim() error {
	if s.from.successors.Load() == 0 && s.from.users.Load() > 0 {
		return errBackOnFile
	}
	return nil
}

// Admit implements store.Store. Keys reach the new store before they leave the file, so looking in this order misses none.
func (s *Store) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	if admitted, known, err := s.recognize(ctx, a); known || err != nil {
		return admitted, err
	}
	if err := s.mayClaim(); err != nil {
		return store.Admitted{}, err
	}
	if a.Event.Grouped() && s.linesLeft(ctx, a.Event.ID.Route()) {
		a.Start = false
	}
	return s.Store.Admit(ctx, l, a)
}

// AdmitAll implements store.Store.
func (s *Store) AdmitAll(ctx context.Context, all []store.Entrant) ([]store.Admitted, error) {
	results := make([]store.Admitted, len(all))
	var (
		rest    []store.Entrant
		indexes []int
		refusal error
	)
	for i, e := range all {
		admitted, known, err := s.recognize(ctx, e.Admission)
		switch results[i] = admitted; {
		case err != nil:
			return nil, err
		case !known:
			rest, indexes = append(rest, e), append(indexes, i)
		case e.Contests(admitted.Holder):
			refusal = store.ErrContested
		}
	}
	if err := cmp.Or(s.mayClaim(), refusal); err != nil || len(rest) == 0 {
		return results, err
	}
	stored, err := s.Store.AdmitAll(ctx, rest)
	for i, admitted := range stored {
		results[indexes[i]] = admitted
	}
	return results, err
}

// recognize looks for an event in the file. If it isn't there, the new store is made ready for it.
func (s *Store) recognize(ctx context.Context, a store.Admission) (_ store.Admitted, known bool, _ error) {
	if s.emptied.Load() {
		return store.Admitted{}, false, nil
	}
	admitted, known, err := s.from.Recognize(ctx, a)
	if _, copied := s.pausesCopied.Load(a.Event.ID.Route()); !copied && !known && err == nil {
		err = s.copyPause(ctx, a.Event.ID.Route())
	}
	return admitted, known, err
}

// Holder implements store.Store. It looks in the same order as Admit, but prefers the new store's answer, which is the newer.
func (s *Store) Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error) {
	if s.emptied.Load() {
		return s.Store.Holder(ctx, route, key)
	}
	inFile, err := s.from.Holder(ctx, route, key)
	if err != nil && !errors.As(err, new(*store.DamageError)) {
		return nil, err
	}
	moved, err := s.Store.Holder(ctx, route, key)
	return cmp.Or(moved, inFile), err
}

// GetMovedOrNot implements store.Successor.
func (s *Store) GetMovedOrNot(ctx context.Context, id event.ID) (*event.Event, error) {
	if !s.emptied.Load() {
		if ev, err := s.from.Get(ctx, id); !errors.Is(err, store.ErrNotFound) && !errors.As(err, new(*store.DamageError)) {
			return ev, err
		}
	}
	return s.Get(ctx, id)
}

// Lease implements store.Store. No attempt starts while it could overtake an event that is still in the file.
func (s *Store) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	if s.linesLeft(ctx, w.Route) {
		w.Jobs[event.AttemptTask] = 0
	}
	return s.Store.Lease(ctx, l, w)
}

// linesLeft reports whether the file may have events of the route that stand in a group's line.
func (s *Store) linesLeft(ctx context.Context, route string) bool {
	if s.emptied.Load() {
		return false
	}
	stats, err := s.from.Stats(ctx, route)
	return err != nil && !errors.As(err, new(*store.DamageError)) || stats.InLine > 0
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, swap store.Swap) (string, error) {
	if swap.Claim && !s.emptied.Load() {
		if stored, err := s.from.Load(ctx, swap.Key); stored != "" || err != nil {
			return stored, err
		}
	}
	if swap.Cumulative && swap.Old == "" && !s.wiped.Load() {
		// The move keeps what it finds in the new store. A file that can't be read must not stop the write.
		if inFile, _ := s.from.Load(ctx, swap.Key); inFile != "" {
			swap.New = inFile
		}
	}
	if err := s.mayClaim(); swap.Claim && err != nil {
		return "", err
	}
	return s.Store.Swap(ctx, swap)
}

// SetPaused implements store.Store. A resume goes to the file too, or the move would bring the pause back.
func (s *Store) SetPaused(ctx context.Context, route string, path event.Path, paused bool) error {
	if paused || s.emptied.Load() {
		return s.Store.SetPaused(ctx, route, path, paused)
	}
	if err := s.from.pausing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.from.pausing.Release(1)
	if err := s.from.Source.SetPaused(ctx, route, path, false); err != nil {
		return err
	}
	return s.Store.SetPaused(ctx, route, path, false)
}

// copyPause must succeed before any event of the route enters the new store.
func (s *Store) copyPause(ctx context.Context, route string) error {
	if err := s.from.pausing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.from.pausing.Release(1)
	stats, err := s.from.Stats(ctx, route)
	if err == nil && stats.Paused {
		err = s.Store.SetPaused(ctx, route, event.Path{}, true)
	}
	for _, p := range stats.Paths {
		if err == nil && p.Paused {
			err = s.Store.SetPaused(ctx, route, p.Path, true)
		}
	}
	if err == nil {
		s.pausesCopied.Store(route, nil)
	}
	return err
}

// Stats implements store.Store. It counts the new store's events only, but shows a pause that is still to be copied.
func (s *Store) Stats(ctx context.Context, route string) (store.Stats, error) {
	stats, err := s.Store.Stats(ctx, route)
	if err == nil && !stats.Paused && !s.emptied.Load() {
		inFile, _ := s.from.Stats(ctx, route) // a damaged file has an alert of its own
		stats.Paused = inFile.Paused
	}
	return stats, err
}
