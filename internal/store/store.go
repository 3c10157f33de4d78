// Package store is the contract between hookguard and its two stores, and holds the rules that both follow.
//
// Every change is one atomic, durable step, and is safe to run twice with the
// same arguments, because a client that loses a reply sends the command again.
// Times are the store's own, so callers pass durations.
package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// These errors are answers: the store works, and has changed nothing.
var (
	ErrNotFound     = errors.New("no such event")
	ErrStale        = errors.New("the event has changed since it was read")
	ErrKeyTaken     = errors.New("a copy of the event has taken its key")
	ErrFull         = errors.New("the route has reached max_pending")
	ErrUnknownPath  = errors.New("too many events are waiting for paths that the upstream does not know, and this path has never had a delivery")
	ErrContested    = errors.New("another event holds a key, with a different body")
	ErrTooManyPaths = fmt.Errorf("a route can have at most %d paused paths", MaxPausedPaths)
)

var answers = []error{ErrNotFound, ErrStale, ErrKeyTaken, ErrFull, ErrUnknownPath, ErrContested, ErrTooManyPaths, event.ErrIllegal}

// Answered reports whether a call reached the store and was decided by it.
func Answered(err error) bool {
	return err == nil || slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(err, answer) })
}

// NewerFormatError is the format version of data that a later hookguard wrote.
type NewerFormatError int

func (e NewerFormatError) Error() string {
	return fmt.Sprintf("the stored data has format version %d, which is newer than this hookguard: upgrade hookguard", int(e))
}

// Store keeps events, their keys and their schedule.
//
// The events of a group stand in a line, in the order in which they joined it, and only the first can be
// leased for an attempt. StaysInLine says when one leaves. One that comes back joins at the back.
type Store interface {
	Records
	Archive

	// Register notes that a route exists, so that Routes lists it even once it is no longer configured.
	Register(ctx context.Context, route string) error
	Routes(ctx context.Context) ([]string, error)

	// Admit claims the event's key and stores the event, or returns the key's holder.
	// A free key counts as held if a conflict with this key and body has been replayed.
	Admit(ctx context.Context, l Limits, a Admission) (Admitted, error)
	// AdmitAll is Admit for the events of one request, on a route and its branches. It stores all that are
	// new, or none, and starts none. With ErrContested it returns the holders that it found.
	AdmitAll(ctx context.Context, all []Entrant) ([]Admitted, error)
	// Seal stores a batch and gathers its members, or does neither. When the batch finishes, so do they.
	Seal(ctx context.Context, l Limits, s Sealing) error
	// Lease hands out work that is due.
	Lease(ctx context.Context, l Limits, w Want) (Batch, error)
	// Renew extends a lease, or returns ErrStale or ErrNotFound.
	Renew(ctx context.Context, l Limits, id event.ID, token string) error
	// Apply replaces an event's status and progress, and ends its lease.
	Apply(ctx context.Context, l Limits, c Change) (Applied, error)
	// SetPaused holds or frees a route's attempts, or with a path only those to it.
	SetPaused(ctx context.Context, route string, path event.Path, paused bool) error
	// SetPace sets a least time between the starts of a route's attempts, beside Limits.StartEvery. 0 takes it away.
	SetPace(ctx context.Context, route string, every time.Duration) error

	// Holder returns nil if the key is free.
	Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error)
	// Get returns an event with its body. A record that can't be read is no error: see event.Damage.
	Get(ctx context.Context, id event.ID) (*event.Event, error)
	// List returns events newest first; or a group's line, from its front.
	List(ctx context.Context, q Query) ([]*event.Event, error)
	// Reviews returns people's decisions, newest first, by the query's route and bounds.
	Reviews(ctx context.Context, q Query) ([]event.Review, error)
	Stats(ctx context.Context, route string) (Stats, error)

	Close() error
}

// Admission is a new event, in any state but Delivering or a finished one. A failed one has its task due at once.
type Admission struct {
	Event *event.Event
	// Start asks for a lease under the event's token, if an attempt may start
	// now and no older event is waiting for one.
	Start bool
	// NoClaim stores an event from another store without looking at its key. It has the Place in its group that it had there, or none.
	NoClaim bool
}

// Admitted is the result of an Admission.
type Admitted struct {
	// Holder is set if another event holds the key. Nothing was stored, but
	// that event can no longer be forgotten.
	Holder *event.Holder
	// Started means the event is Delivering and the caller has its lease.
	Started bool
	// Blocked means that the route or the path is paused or has an open breaker, or that the event's group is not moving.
	Blocked bool
	// Skipped means that an optional event found no room.
	Skipped bool
	// Queue estimates how long the event will wait for its attempt: as long as the longest due event
	// has waited, or as long as the rate needs for the events that are due, whichever is more.
	Queue time.Duration
}

// PerTask is a number for each kind of task.
type PerTask [event.Tasks]int

// Want asks for work. Only attempts are subject to the route's pause, breaker, rate, concurrency and max_running.
type Want struct {
	Route string
	// Token becomes the token of every event in the batch.
	Token string
	Jobs  PerTask
	// Repeated means an earlier call with this token got no answer. If that
	// call leased attempts, this one returns them.
	Repeated bool
}

// Batch is leased work.
type Batch struct {
	Jobs []Job
	// Next is how soon more may be due, or event.Never.
	Next time.Duration
}

// Job is a leased event.
type Job struct {
	Event *event.Event
	// Task is the schedule that the event was taken from.
	Task event.Task
	// Unread means that Event has only its id and status, and the worker must Get the rest. See MaxInlineBytes.
	Unread bool
	// Expired means another owner's lease ran out during an attempt.
	Expired bool
	// Probe means this attempt tests the upstream for an open breaker.
	Probe bool
	// Asked is for the caller to set: when it began the call that gave it the lease.
	Asked time.Time
}

// Query selects events of one route. It sets Group, Key, AnyOf or State; Cause narrows the state Dead.
type Query struct {
	Route string
	State event.State
	Cause retrypolicy.Cause
	Key   string
	Group idempotency.Digest
	// AnyOf reads several states at one moment, so that an event that goes from one to another is not missed.
	AnyOf []event.State
	// Bodies asks for those of up to MaxInlineBytes, until they come to MaxListBytes. Any other is nil.
	Bodies bool
	// Busy narrows the state Running. See event.Event.Busy.
	Busy bool
	// From and Before bound the serials, where not empty. From is inclusive.
	From, Before string
	Limit        int
}

// Stats describes a route.
type Stats struct {
	States map[event.State]int64
	Causes map[retrypolicy.Cause]int64
	// Busy counts the running events whose executions are not waiting.
	Busy int64
	// Bytes counts against Limits.MaxBytes, and ReplyBytes against Limits.ReplyBytes.
	Bytes, ReplyBytes int64
	// OldestDue is how long the longest due event has waited for its attempt.
	OldestDue time.Duration
	// OldestUnpaused is the same, less the events of paused paths.
	OldestUnpaused time.Duration
	// Oldest is the serial of the undelivered event that arrived first, or "".
	Oldest string
	Paused bool
	// Pace is as SetPace left it, to the microsecond.
	Pace time.Duration
	// BreakerOpen is also set if some path's breaker is open, and that of every path that has had a delivery.
	BreakerOpen bool
	// InLine counts the events in the lines of all groups, Behind the pending ones that wait for an
	// earlier one, and Gathering those that wait for their batch.
	InLine, Behind, Gathering int64
	// Paths has those that are paused, have an open breaker or have parked events, by name.
	Paths []PathStats
}

// RunningWaiting counts the running events whose executions wait.
func (s Stats) RunningWaiting() int64 { return s.States[event.Running] - s.Busy }

// Undelivered counts the events that are neither finished nor dead.
func (s Stats) Undelivered() (events int64) {
	for state, n := range s.States {
		if state.Undelivered() {
			events += n
		}
	}
	return events
}

// HasBacklog reports whether events are on their way to the upstream. Those that wait for a person, for a
// paused path, for more to gather or in a line that stands still are not, nor are those that are running.
func (s Stats) HasBacklog() bool {
	inLines := s.Behind + s.Gathering
	events := s.States[event.Pending] - inLines
	for _, p := range s.Paths {
		if p.Paused {
			events -= p.Parked
		}
	}
	return events > 0 || s.OldestUnpaused > 0 || s.States[event.Delivering]+s.States[event.Triaging] > 0 || inLines > 0 && s.Busy > 0
}

// KeyTag is the fixed-length name under which a key is indexed for searches.
func KeyTag(key string) string {
	sum := idempotency.Sum(key)
	return hex.EncodeToString(sum[:12])
}
