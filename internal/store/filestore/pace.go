package filestore

import (
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// pace says when a route may start an attempt: by its pause, breaker, rate, concurrency and max_running.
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

// nextStart counts from the last start, so that a changed rate applies at once.
func (p pace) nextStart() time.Time {
	if p.limits.StartEvery == 0 {
		return time.Time{}
	}
	return p.meta.LastStart.Add(p.limits.StartEvery)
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
	if behind && p.limits.StartEvery > 0 {
		queue += time.Duration(m.States[event.Pending]-p.due().countAfter(now, store.MaxBackingOff)) * p.limits.StartEvery
	}
	if behind {
		queue = max(queue, now.Sub(oldest.at))
	}
	return store.Admitted{Blocked: m.Paused || open && (behind || m.Breaker.ProbeAt.After(now)), Queue: queue}
}
