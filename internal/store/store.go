// Package store is the contract between delivery and its two stores.
//
// Every change is one atomic, durable step, and is safe to run twice with the
// same arguments, because a client that loses a reply sends the command again.
// Times are the store's own, so callers pass durations.
package store

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Format is the version of the stored data.
const Format = 1

// These errors are answers: the store works, and has changed nothing.
var (
	ErrNotFound    = errors.New("no such event")
	ErrStale       = errors.New("the event has changed since it was read")
	ErrSlotTaken   = errors.New("a copy of the event has taken its key")
	ErrFull        = errors.New("the route has reached max_pending")
	ErrUnknownPath = errors.New("too many events are waiting for paths that the upstream does not know, and this path has never had a delivery")
)

// Answered reports whether a call reached the store and was decided by it.
func Answered(err error) bool {
	return err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrStale) ||
		errors.Is(err, ErrSlotTaken) || errors.Is(err, ErrFull) || errors.Is(err, ErrUnknownPath)
}

// NewerFormatError is the format version of data that a later hookguard wrote.
type NewerFormatError int

func (e NewerFormatError) Error() string {
	return fmt.Sprintf("the stored data has format version %d, and this hookguard reads up to %d: upgrade hookguard", int(e), Format)
}

// Store keeps events, their keys and their schedule.
type Store interface {
	Records

	// Register notes that a route exists, so that Routes lists it even once it is no longer configured.
	Register(ctx context.Context, route string) error
	Routes(ctx context.Context) ([]string, error)

	// Admit claims the event's slot and stores the event, or returns the slot's holder.
	// A free slot counts as held by a replayed conflict in the event's side slot.
	Admit(ctx context.Context, l Limits, a Admission) (Admitted, error)
	// Lease hands out work that is due.
	Lease(ctx context.Context, l Limits, w Want) (Batch, error)
	// Renew extends a lease, or returns ErrStale or ErrNotFound.
	Renew(ctx context.Context, l Limits, id event.ID, token string) error
	// Apply replaces an event's status and progress, and ends its lease.
	Apply(ctx context.Context, l Limits, c Change) (Applied, error)
	// SetPaused holds or frees a route's attempts.
	SetPaused(ctx context.Context, route string, paused bool) error

	// Holder returns nil if the slot is free.
	Holder(ctx context.Context, route string, slot idempotency.Digest) (*event.Holder, error)
	// Get returns an event with its body.
	Get(ctx context.Context, id event.ID) (*event.Event, error)
	// List returns events without their bodies, newest first.
	List(ctx context.Context, q Query) ([]*event.Event, error)
	// Reviews returns people's decisions, newest first, by the query's route and bounds.
	Reviews(ctx context.Context, q Query) ([]event.Review, error)
	Stats(ctx context.Context, route string) (Stats, error)

	Close() error
}

// Configurable is a store whose own settings can make it unsafe.
type Configurable interface {
	// Risks lists the settings that could lose events, each as "what: fix".
	Risks(ctx context.Context) ([]string, error)
}

// Bounds that both stores keep.
const (
	// MaxKnownPaths is how many paths with a delivery a route remembers.
	MaxKnownPaths = 10_000
	// ProbeCandidates is how many of the longest due events the breaker picks its probe from.
	ProbeCandidates = 100
	// MaxBatchBytes ends a batch once its events are this large.
	MaxBatchBytes = 16 << 20
	// MaxReviews is how many decisions a route keeps.
	MaxReviews = 100_000
	// MaxTrim is how many events one change may drop from the history.
	MaxTrim = 64
)

// Limits are a route's settings that the store enforces for all instances.
type Limits struct {
	Lease time.Duration
	// MaxPending limits undelivered events, and dead letters past MaxDead.
	MaxPending, MaxDead int64
	// MaxBytes limits the size of undelivered events and all dead letters.
	MaxBytes              int64
	History, HistoryBytes int64
	Concurrency           int
	// StartEvery is the least time between the starts of two attempts.
	StartEvery time.Duration
	Breaker    retrypolicy.Breaker
}

// Admission is a new event, in the state Pending, Held or Dead. A dead one has a chore due at once.
type Admission struct {
	Event *event.Event
	// Start asks for a lease under the event's token, if an attempt may start
	// now and no older event is waiting for one.
	Start bool
	// NoClaim stores an event from another store without looking at its slot.
	NoClaim bool
}

// Admitted is the result of an Admission.
type Admitted struct {
	// Holder is set if another event holds the slot. Nothing was stored, but
	// that event can no longer be forgotten.
	Holder *event.Holder
	// Started means the event is Delivering and the caller has its lease.
	Started bool
	// Blocked means the route is paused or its breaker open.
	Blocked bool
	// Queue estimates how long the event will wait for its attempt.
	Queue time.Duration
}

// Want asks for work. Attempts are subject to the route's pause, breaker, rate
// and concurrency. Chores, which are the work on a Triaging or Dead event, are not.
type Want struct {
	Route string
	// Token becomes the token of every event in the batch.
	Token            string
	Attempts, Chores int
	// Repeated means an earlier call with this token got no answer. If that
	// call leased attempts, this one returns them.
	Repeated bool
}

// Batch is leased work.
type Batch struct {
	Jobs []Job
	// Next is how soon more may be due, or Never.
	Next time.Duration
}

// Never is a wait that doesn't end.
const Never time.Duration = 1 << 62

// Job is a leased event, with its body.
type Job struct {
	Event *event.Event
	// Expired means another owner's lease ran out during an attempt.
	Expired bool
	// Probe means this attempt tests the upstream for an open breaker.
	Probe bool
}

// SlotAction is what a Change does to the event's slot.
type SlotAction int

const (
	// KeepSlot leaves the slot alone until the event is finished. Then the slot
	// expires after Window; a delivered event takes it back if it is free.
	KeepSlot SlotAction = iota
	// ReleaseSlot frees the slot, if the event holds it.
	ReleaseSlot
	// ClaimSlot takes the slot, or fails with ErrSlotTaken. Another slot that
	// the event held before expires after Window.
	ClaimSlot
	// IgnoreSlot never touches the slot.
	IgnoreSlot
	// DropEvent deletes the event and frees its slot in place of the change. Only a Source knows it.
	DropEvent
)

// Change is the next version of an event. Its state is never Delivering.
type Change struct {
	// Event has the new status, with a fresh token, and the new progress.
	Event *event.Event
	// Expect is the token of the version that the change is based on.
	Expect string
	// Delay is the wait for the next attempt of a Pending event, or for the
	// next chore of a Triaging or Dead one. With Never none is scheduled.
	Delay  time.Duration
	Slot   SlotAction
	Window time.Duration
	Reply  *event.Reply
	Signal retrypolicy.Signal
	// Review, if set, is kept apart from the event.
	Review *event.Review
	// Forget deletes the event and frees its slot in place of the change,
	// unless a copy of it was admitted.
	Forget bool
}

// EncodeReview returns the review's stored form, or nil.
func (c Change) EncodeReview() ([]byte, error) {
	if c.Review == nil {
		return nil, nil
	}
	encoded, err := json.Marshal(c.Review)
	return append([]byte(c.Review.Serial), encoded...), err
}

// DecodeReview reads what EncodeReview wrote.
func DecodeReview(stored []byte) (review event.Review, err error) {
	err = json.Unmarshal(stored[min(len(stored), event.SerialLen):], &review)
	return review, err
}

// Applied is the result of a Change.
type Applied struct {
	Forgotten bool
	// Scheduled reports whether the route has events waiting for an attempt.
	Scheduled bool
}

// Query selects events of one route. It sets Key, or else State; Cause narrows the state Dead.
type Query struct {
	Route string
	State event.State
	Cause retrypolicy.Cause
	Key   string
	// From and Before bound the serials, where not empty. From is inclusive.
	From, Before string
	Limit        int
}

// Stats describes a route.
type Stats struct {
	States map[event.State]int64
	Causes map[retrypolicy.Cause]int64
	// Bytes is what counts against MaxBytes.
	Bytes int64
	// OldestDue is how long the longest due event has waited for its attempt.
	OldestDue   time.Duration
	Paused      bool
	BreakerOpen bool
}

// Undelivered counts the events that are neither finished nor dead.
func (s Stats) Undelivered() int64 {
	return s.States[event.Held] + s.States[event.Pending] + s.States[event.Delivering] + s.States[event.Triaging]
}

// KeyTag is the fixed-length name under which a key is indexed.
func KeyTag(key string) string {
	sum := idempotency.Sum(key)
	return hex.EncodeToString(sum[:12])
}
