package delivery

import (
	"bytes"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// move empties the former store into this one, once no engine works on it.
func (e *Engine) move() {
	source, target := e.Former.store.(store.Source), e.store.(store.Target)
	e.Log.Info("moving the file store into Redis, once its attempts in flight have ended")
	for pause := time.Duration(0); e.sleep(pause, nil); pause = time.Second {
		if !e.Former.Idle() || !e.Former.moving.CompareAndSwap(false, true) {
			continue
		}
		err := mover{e, source, target}.moveAll()
		e.Former.moving.Store(false)
		if err == nil {
			e.moved.Store(true)
			e.Log.Info("moved the file store's keys and events into Redis")
			return
		}
		e.Log.Warn("moving the file store into Redis is held up; will go on", zap.Error(err))
	}
}

type mover struct {
	*Engine
	from store.Source
	to   store.Target
}

const movePage = 256

// step bounds one part of a move, and ends the move at a stop.
func (m mover) step(do func(context.Context) error) error {
	if m.isStopped() || !m.Former.Idle() {
		return errors.New("the configuration was replaced")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*StoreTimeout)
	defer cancel()
	return do(ctx)
}

func (m mover) moveAll() error {
	names, err := m.from.Routes(context.Background())
	if err != nil {
		return err
	}
	// The records go first, since they say which executions must not be resumed again.
	if err := m.moveEntries(""); err != nil {
		return err
	}
	for _, name := range names {
		for _, part := range []func(string) error{m.moveSettings, m.moveEntries, m.moveReviews, m.moveEvents} {
			if err := part(name); err != nil {
				return err
			}
		}
	}
	return m.step(m.from.Clear)
}

func (m mover) moveSettings(name string) error {
	return m.step(func(ctx context.Context) error {
		return errors.Join(m.carryPause(ctx, name), m.to.Register(ctx, name))
	})
}

func (m mover) moveEntries(name string) error {
	for after := []byte(nil); ; {
		entries, err := m.from.Entries(name, after, movePage)
		if err != nil || len(entries) == 0 {
			return err
		}
		if err := m.step(func(ctx context.Context) error { return m.to.RestoreEntries(ctx, name, entries) }); err != nil {
			return err
		}
		after = entries[len(entries)-1].Key[:]
	}
}

func (m mover) moveReviews(name string) error {
	for q := (store.Query{Route: name, Limit: movePage}); ; {
		reviews, err := m.from.Reviews(context.Background(), q)
		if err != nil || len(reviews) == 0 {
			return err
		}
		if err := m.step(func(ctx context.Context) error { return m.to.RestoreReviews(ctx, name, reviews) }); err != nil {
			return err
		}
		q.Before = reviews[len(reviews)-1].Serial
	}
}

func (m mover) moveEvents(name string) error {
	for _, state := range event.States {
		for q := (store.Query{Route: name, State: state, Limit: movePage}); ; {
			events, err := m.from.List(context.Background(), q)
			if err != nil {
				return err
			}
			if len(events) == 0 {
				break
			}
			var moves errgroup.Group
			moves.SetLimit(16)
			for _, ev := range events {
				moves.Go(func() error { return m.step(func(ctx context.Context) error { return m.moveEvent(ctx, ev.ID) }) })
			}
			if err := moves.Wait(); err != nil {
				return err
			}
			q.Before = events[len(events)-1].ID.Serial()
		}
	}
	return nil
}

// moveEvent stores an event as held, gives it its real state, and deletes the
// original. After a crash anywhere, running it again finishes the job.
func (m mover) moveEvent(ctx context.Context, id event.ID) error {
	original, err := m.from.Get(ctx, id)
	if err != nil {
		return err
	}
	r := m.Route(id.Route())
	if err := m.restore(ctx, r, *original); err != nil {
		return err
	}
	original.State = event.Discarded
	c := next(r, original, store.Never)
	c.Slot = store.DropEvent
	_, err = m.from.Apply(ctx, store.Limits{History: 1 << 50, HistoryBytes: 1 << 50}, c)
	return err
}

// movingToken marks an event that is in the new store, but not yet in its real state.
const movingToken = "moving"

// restore may run any number of times. It always ends with a write, which waits for replicas and
// shows what a failover has undone, and which does nothing once the event has its real state.
func (m mover) restore(ctx context.Context, r *Route, ev event.Event) error {
	// The event before its holder: a delivery in between can delete the event, but leaves the holder.
	_, err := m.to.Get(ctx, ev.ID)
	if !store.Answered(err) {
		return err
	}
	absent := errors.Is(err, store.ErrNotFound)
	holder, err := m.to.Holder(ctx, r.Name, ev.Slot)
	if err != nil {
		return err
	}
	ev.Progress.Transferred = true
	deliveredSince := holder != nil && holder.Serial == ev.ID.Serial() && holder.Delivered && !ev.State.Finished()
	if absent && !deliveredSince {
		held := ev
		held.State, held.Cause, held.Token = event.Held, "", movingToken
		roomy := r.Limits
		roomy.MaxPending, roomy.MaxBytes = 1<<50, 1<<50
		if _, err := m.to.Admit(ctx, roomy, store.Admission{Event: &held, NoClaim: true}); err != nil {
			return err
		}
	}
	// An event that has gone for another reason is an error, so that its original stays for the next round.
	if err = m.restoreState(ctx, r, ev, holder); errors.Is(err, store.ErrStale) || deliveredSince && errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (m mover) restoreState(ctx context.Context, r *Route, ev event.Event, holder *event.Holder) error {
	delay := store.Never
	if !ev.Due.IsZero() {
		delay = max(time.Until(ev.Due), 0)
	}
	if ev.State == event.Delivering {
		ev.Record(event.Attempt{At: time.Now().UTC(), Outcome: expiredLease.Class, Error: expiredLease.problem})
		decision := r.Policy.Decide(&ev.Progress.Round, expiredLease.Outcome, time.Now())
		if ev.State, ev.Cause, delay = event.Pending, decision.GiveUp, decision.Delay; !decision.Retry {
			ev.State = event.Triaging
		}
	}
	if taken := holder != nil && holder.Serial != ev.ID.Serial(); taken && (ev.State == event.Pending || ev.State == event.Held) {
		// Another instance has accepted this key meanwhile, so a person decides.
		ev.State, ev.Cause, delay = event.Dead, event.CauseConflict, 0
		ev.Progress.ConflictsWith, ev.Progress.ContestedSlot = event.JoinID(r.Name, holder.Serial), bytes.Clone(ev.Slot[:])
		ev.Slot = ev.SideSlot()
	}
	ev.Token = movingToken
	c := next(r, &ev, delay)
	c.Slot = store.IgnoreSlot
	_, err := m.to.Apply(ctx, r.Limits, c)
	return err
}
