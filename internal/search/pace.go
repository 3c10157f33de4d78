package search

import (
	"context"
	"sync"
	"time"
)

const (
	// A search of bodies works for a spell, and then rests for restRatio times as long.
	spell     = 5 * time.Millisecond
	restRatio = 4
	maxRest   = time.Second
)

// pace gives all searches of bodies together a fifth of one core, which leaves the rest, and the store, to senders.
type pace struct {
	mu sync.Mutex
	// rested is when the work so far has had its rest.
	rested time.Time
}

// turn is one search's use of a pace. With no pace it never waits.
type turn struct {
	pace  *pace
	since time.Time
}

func (p *pace) begin(paced bool) *turn {
	if !paced {
		return &turn{}
	}
	return &turn{pace: p, since: time.Now()}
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
	t.pace.rested = t.pace.rested.Add(min(restRatio*now.Sub(t.since), maxRest))
	return t.pace.rested
}

// await rests if a spell is over.
func (t *turn) await(ctx context.Context) error {
	if t.pace != nil && time.Since(t.since) >= spell {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(t.end())):
		}
		t.since = time.Now()
	}
	return ctx.Err()
}
