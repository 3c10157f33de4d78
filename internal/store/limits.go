package store

import (
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
)

// Limits are a route's settings that the store enforces for all instances.
type Limits struct {
	Lease time.Duration
	// MaxPending limits undelivered events, and dead letters past MaxDead.
	MaxPending, MaxDead int64
	// MaxBytes limits the size of undelivered events and all dead letters.
	MaxBytes              int64
	History, HistoryBytes int64
	// HistoryAge, unless it is 0, is how long a finished event and its reply are kept. Lease drops them.
	HistoryAge time.Duration
	// ReplyBytes limits the replies that are kept for copies. Past it the oldest go, and their keys stay.
	ReplyBytes  int64
	Concurrency int
	// MaxRunning, unless it is 0, limits the attempts in flight together with the busy events.
	MaxRunning int
	// StartEvery is the least time between the starts of two attempts.
	StartEvery time.Duration
	Breaker    retrypolicy.Breaker
	// HoldDead keeps a dead letter in its group's line.
	HoldDead bool
	Gather   Gathering
}

// Unbounded returns the limits for an event that has been acknowledged already, and so must find room.
func (l Limits) Unbounded() Limits {
	l.MaxPending, l.MaxBytes = 1<<50, 1<<50
	return l
}

// Bounds that both stores keep.
const (
	// MaxKnownPaths is how many paths with a delivery a route remembers.
	MaxKnownPaths = 10_000
	// ProbeCandidates is how many of the longest due events the breaker picks its probe from.
	ProbeCandidates = 100
	// MaxBatchBytes ends a batch's share for one kind of task once its events are this large.
	MaxBatchBytes = 16 << 20
	// MaxInlineBytes is how much of its events a batch carries, which saves small ones a call each.
	MaxInlineBytes = 128 << 10
	// MaxListBytes is how much of its events' bodies a list carries.
	MaxListBytes = 512 << 10
	// MaxBackingOff is how many events that are not yet due the estimate of a queue leaves out. Counting more would take too long.
	MaxBackingOff = 1000
	// MaxReviews is how many decisions a route keeps.
	MaxReviews = 100_000
	// MaxTrim is how many events one call may drop from the history, and how many replies.
	MaxTrim = 64
	// SmallHolder is the size up to which a reply counts as part of its key. An index entry would cost more than it could save.
	SmallHolder = 1 << 10
)
