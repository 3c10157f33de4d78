package search

import (
	"context"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/worker"
)

const (
	// A search of bodies works for a spell, and then rests as long, or while senders are busy busyRest times as long.
	spell    = 5 * time.Millisecond
	busyRest = 7
	maxRest  = time.Second
)

// Pace gives all searches of bodies together a part of one core, which leaves the rest, and the store, to senders.
type Pace struct {
	mu sync.Mutex
	// rested is when the work so far has had its rest.
	rested time.Time
}

// turn is one search's use of a pace. The zero value never waits.
type turn struct {
	pace      *Pace
	restRatio time.Duration
	since     time.Time
}

func (p *Pace) begin(busy bool) turn {
	t := turn{pace: p, restRatio: 1, since: time.Now()}
	if busy {
		t.restRatio = busyRest
	}
	return t
}

// end books the work since the last rest, and returns when it is paid for.
func (t *turn) end() time.Time {
	if t.pace == nil {
		return time.Time{}
	}
	t.pace.mu.Lock()
	defer t.pace.mu.Unlock()
	now := time.Now()
	if t.pace.rested.Before(now) {
		t.pace.rested = now
	}
	t.pace.rested = t.pace.rested.Add(min(t.restRatio*now.Sub(t.since), maxRest))
	return t.pace.rested
}

// await rests if a spell is over.
func (t *turn) await(ctx context.Context) error {
	if t.pace != nil && time.Since(t.since) >= spell {
		worker.Sleep(ctx, time.Until(t.end()))
		t.since = time.Now()
	}
	return ctx.Err()
}
