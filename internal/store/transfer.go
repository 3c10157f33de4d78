package store

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Timeout bounds one call to the store, so that a sender hears of an
	// outage within the three seconds that the strictest providers allow.
	Timeout = 2400 * time.Millisecond
	// slowestLink is the speed, in bytes a second, down to which work in the background still succeeds.
	slowestLink = 256 << 10
	// maxInTransfer is how many bytes of events travel at once. A larger event travels alone.
	maxInTransfer = 1 << 20
)

// TimeoutFor bounds a call in the background that carries so many bytes.
func TimeoutFor(bytes int64) time.Duration {
	return Timeout + time.Duration(bytes)*time.Second/slowestLink
}

// Transfers makes large events take turns on the way to or from a store. All at
// once, they would share a slow link so evenly that each timed out, again and again.
type Transfers struct{ room *semaphore.Weighted }

// NewTransfers returns an idle Transfers.
func NewTransfers() Transfers { return Transfers{semaphore.NewWeighted(maxInTransfer)} }

// Await waits for an event's turn. The caller ends it with done.
func (t Transfers) Await(bytes int64) (done func()) {
	share := min(max(bytes, 1), maxInTransfer)
	_ = t.room.Acquire(context.Background(), share) // fails only if the context ends
	return func() { t.room.Release(share) }
}
