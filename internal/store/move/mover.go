package move

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// parallelMoves is how many events are moved at once, if they are small.
const parallelMoves = 16

var errReplaced = errors.New("the configuration was replaced")

// Run empties the file into the new store, once no configuration works on it. It returns when that is done, or the context ends.
func (s *Store) Run(ctx context.Context, routes route.Table, log *zap.Logger) {
	m := mover{Store: s, stopping: ctx, events: eventMover{from: s.from.Source, to: s.Store, routes: routes}, transfers: store.NewTransfers()}
	log.Info("moving the file store into Redis, once its attempts in flight have ended")
	for pause := time.Duration(0); worker.Sleep(ctx, pause); pause = time.Second {
		if s.from.users.Load() > 0 || !s.from.copying.CompareAndSwap(false, true) {
			continue
		}
		err := m.moveAll()
		s.from.copying.Store(false)
		if err == nil {
			s.wiped.Store(true)
			log.Info("moved the file store's keys and events into Redis")
			return
		}
		log.Warn("moving the file store into Redis is held up; will go on", zap.Error(err))
	}
}

type mover struct {
	*Store
	// stopping ends the move between two steps. A step that has begun is not cut short.
	stopping  context.Context
	events    eventMover
	transfers store.Transfers
}

// step runs one part of a move, which carries so many bytes.
func (m mover) step(size int64, do func(context.Context) error) error {
	defer m.transfers.Await(size)()
	if m.stopping.Err() != nil || m.from.users.Load() > 0 {
		return errReplaced
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*store.Timeout+store.TimeoutFor(2*size))
	defer cancel()
	return do(ctx)
}

func (m mover) moveAll() error {
	names, err := m.from.Routes(context.Background())
	if err != nil {
		return err
	}
	// The records go first, since they say which executions must not be resumed again.
	if err := m.moveExpiring(""); err != nil {
		return err
	}
	for _, name := range names {
		for _, part := range []func(string) error{m.moveSettings, m.moveExpiring, m.moveTraces, m.moveReviews, m.moveEvents, m.moveLasting} {
			if err := part(name); err != nil {
				return err
			}
		}
	}
	if err := m.clear(); err != nil {
		return err
	}
	m.emptied.Store(true)
	return m.from.Wipe(m.stopping)
}

func (m mover) clear() error {
	m.from.clearing.Lock()
	defer m.from.clearing.Unlock()
	// With no deadline, since a call that gave up could still land after the lock is released.
	return m.step(0, func(context.Context) error { return m.from.Clear(context.Background()) })
}

func (m mover) moveSettings(name string) error {
	return m.step(0, func(ctx context.Context) error { return errors.Join(m.copyPause(ctx, name), m.Register(ctx, name)) })
}

// moveExpiring leaves each key of an unfinished event to go with that event. Copied ahead of it, the
// key would stay taken in the new store for good if an admin went back to the file and the event ended there.
func (m mover) moveExpiring(name string) error { return m.moveEntries(name, true) }

// moveLasting takes the keys that no event has taken along, because one of the two is damaged.
func (m mover) moveLasting(name string) error { return m.moveEntries(name, false) }

func (m mover) moveEntries(name string, expiring bool) error {
	return store.EachEntry(context.Background(), m.from, name, func(entries []store.Entry) error {
		entries = slices.DeleteFunc(entries, func(entry store.Entry) bool { return (entry.TTL > 0) != expiring })
		var size int64
		for _, entry := range entries {
			size += int64(len(entry.Value))
		}
		return m.step(size, func(ctx context.Context) error { return m.RestoreEntries(ctx, name, entries) })
	})
}

func (m mover) moveTraces(name string) error {
	return store.EachTrace(context.Background(), m.from, name, func(traces []store.Trace) error {
		return m.step(0, func(ctx context.Context) error {
			return m.RestoreTraces(ctx, m.events.routes.OrDefault(name).Limits, name, traces)
		})
	})
}

func (m mover) moveReviews(name string) error {
	return store.EachReview(context.Background(), m.from, store.Query{Route: name}, func(reviews []event.Review) error {
		return m.step(0, func(ctx context.Context) error { return m.PutReviews(ctx, name, reviews) })
	})
}

func (m mover) moveEvents(name string) error {
	// Members go first, so that they are there when their batch ends.
	for _, state := range slices.Concat([]event.State{event.Gathered}, event.States) {
		if err := store.EachEvent(context.Background(), m.from, store.Query{Route: name, State: state}, m.movePage); err != nil {
			return err
		}
	}
	return nil
}

func (m mover) movePage(events []*event.Event) error {
	moves, failed := errgroup.WithContext(context.Background())
	moves.SetLimit(parallelMoves)
	for _, ev := range events {
		moves.Go(func() error {
			return m.step(ev.Size, func(ctx context.Context) error {
				// Once one has failed, the others would each wait for the same failure in turn.
				if err := failed.Err(); err != nil {
					return err
				}
				return m.events.move(ctx, ev.ID)
			})
		})
	}
	return moves.Wait()
}
