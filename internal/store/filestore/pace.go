package filestore

import (
	"context"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, name string, path event.Path, paused bool) error {
	_, err := update(ctx, s, func(t *txn) (bool, error) {
		r := t.route(name)
		if t.dirty = true; path == (event.Path{}) {
			r.meta.Paused = paused
			return paused, nil
		}
		others := slices.DeleteFunc(r.watchedLanes(), func(l *lane) bool { return !l.Paused || l.path == path.Digest })
		if paused && len(others) >= store.MaxPausedPaths {
			return paused, store.ErrTooManyPaths
		}
		l := r.lane(path.Digest)
		l.Name, l.Paused = path.Name, paused
		return paused, nil
	})
	return err
}

// SetPace implements store.Store.
func (s *Store) SetPace(ctx context.Context, name string, every time.Duration) error {
	_, err := update(ctx, s, func(t *txn) (bool, error) {
		t.route(name).meta.Pace, t.dirty = every.Truncate(time.Microsecond), true
		return true, nil
	})
	return err
}

// pace says when a route may start an attempt: by its pause, breaker, rate, concurrency and max_running, and by those of the path.
type pace struct {
	*route
	limits store.Limits
}

func (p pace) breakerOpen() bool { return p.limits.Breaker.Threshold > 0 && p.meta.Breaker.Open() }

func (p pace) freeWorkers() int {
	if p.meta.Paused || p.breakerOpen() && p.meta.Probe != "" {
		return 0
	}
	room := p.limits.Concurrency
	if p.limits.MaxRunning > 0 {
		room = min(room, p.limits.MaxRunning-int(p.meta.Busy))
	}
	return room - int(p.meta.States[event.Delivering])
}

func (p pace) startEvery() time.Duration { return max(p.limits.StartEvery, p.meta.Pace) }

// nextStart counts from the last start, so that a changed rate applies at once.
func (p pace) nextStart() time.Time {
	if p.startEvery() == 0 {
		return time.Time{}
	}
	return p.meta.LastStart.Add(p.startEvery())
}

// nextAttemptAt is when the rate and the breaker allow the next attempt.
func (p pace) nextAttemptAt() time.Time {
	if probeAt := p.meta.Breaker.ProbeAt; p.breakerOpen() && probeAt.After(p.nextStart()) {
		return probeAt
	}
	return p.nextStart()
}

// start turns a pending record into an attempt in flight.
func (p pace) start(rec *record) {
	rec.Status, rec.at = rec.Started(), p.txn.now.Add(p.limits.Lease)
	p.meta.LastStart = p.txn.now
	if p.breakerOpen() {
		p.meta.Probe = rec.serial
	}
	if l := p.lane(rec.path); p.laneOpen(l) {
		l.Probe = rec.serial
	}
	rec.Waits = event.NoObstacle
}

func (p pace) laneOpen(l *lane) bool { return p.limits.Breaker.Threshold > 0 && l.Breaker.Open() }

// laneWait is how long a path must wait for its next attempt. It is event.Never if that depends on more than time.
func (p pace) laneWait(l *lane) time.Duration {
	switch {
	case l.Paused, !p.withinShare(l), p.laneOpen(l) && p.inFlight(l.Probe):
		return event.Never
	case p.laneOpen(l):
		return max(0, l.Breaker.ProbeAt.Sub(p.txn.now))
	}
	return 0
}

// inFlight is asked of a path's probe, whose end doesn't reach its lane if its request is damaged.
func (p pace) inFlight(serial string) bool {
	rec, _ := p.load(serial)
	return rec.State == event.Delivering
}

func (p pace) withinShare(l *lane) bool {
	m, factor := &p.meta, int64(store.ShareFactor)
	if p.txn.now.Sub(time.UnixMicro(l.Heard)) >= store.StallAfter {
		factor = 1
	}
	inFlight := m.States[event.Delivering]
	l.InFlight, l.Busy = min(l.InFlight, inFlight), min(l.Busy, m.Busy) // damage can leave them too high
	if store.WithinShare(l.InFlight, int64(p.limits.Concurrency)-inFlight, factor) &&
		(p.limits.MaxRunning == 0 || store.WithinShare(l.InFlight+l.Busy, int64(p.limits.MaxRunning)-inFlight-m.Busy, store.ShareFactor)) {
		return true
	}
	return !m.Mixed && (m.Paths == 0 || m.Paths == 1 && p.knowsPath(l.path))
}

// receive starts a new pending event, parks it, or leaves it due.
func (p pace) receive(rec *record, start bool) store.Admitted {
	l := p.lane(rec.path)
	if l.Parked == 0 && !p.laneOpen(l) && p.laneWait(l) == 0 {
		admitted := p.prospects(start)
		if admitted.Started {
			p.start(rec)
		}
		return admitted
	}
	rec.Waits = event.Parked
	admitted := p.prospects(false)
	admitted.Blocked = admitted.Blocked || l.Paused || p.laneOpen(l) && (l.Parked > 0 || p.laneWait(l) > 0)
	if oldest, ok := p.timeline(parkedLine(l.path)).earliest(); ok {
		admitted.Queue = max(admitted.Queue, p.txn.now.Sub(oldest.at), time.Duration(l.Parked)*p.startEvery())
	}
	return admitted
}

// prospects says how soon a new event can have its attempt.
func (p pace) prospects(start bool) store.Admitted {
	m, now := &p.meta, p.txn.now
	oldest, scheduled := p.due().earliest()
	behind, open := scheduled && !oldest.at.After(now), p.breakerOpen()
	if start && !m.Paused && !open && !behind && !p.nextStart().After(now) && p.freeWorkers() > 0 {
		return store.Admitted{Started: true}
	}
	queue := max(0, p.nextStart().Sub(now))
	if behind && p.startEvery() > 0 {
		queue += time.Duration(m.States[event.Pending]-p.due().countAfter(now, store.MaxBackingOff)) * p.startEvery()
	}
	if behind {
		queue = max(queue, now.Sub(oldest.at))
	}
	return store.Admitted{Blocked: m.Paused || open && (behind || m.Breaker.ProbeAt.After(now)), Queue: queue}
}
