package event

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
)

// step names one reason for an event to change its state.
type step string

const (
	arrive     step = "arrive"
	hold       step = "hold"
	report     step = "report"
	conflict   step = "conflict"
	start      step = "start"
	gather     step = "gather"
	follow     step = "follow"
	retry      step = "retry"
	giveUp     step = "give up"
	reject     step = "reject"
	drop       step = "drop"
	deliver    step = "deliver"
	grantRetry step = "grant a retry"
	die        step = "die"
	dropReport step = "drop a report"
	quarantine step = "quarantine"
	rescue     step = "rescue"
	replay     step = "replay"
	approve    step = "approve"
	discard    step = "discard"
	abandon    step = "abandon"
	erase      step = "erase"
	spool      step = "spool"
	park       step = "park"
)

var unfinished = []State{Held, Pending, Delivering, Running, Triaging, Dead}

// transitions is every change of state that there is. A new event has the state "".
var transitions = map[step]struct {
	from []State
	to   State
}{
	arrive:   {[]State{"", Pending, Delivering, Dead}, Pending}, // also from the spool, whose states are its own
	hold:     {[]State{Pending}, Held},
	report:   {[]State{Pending}, Triaging},
	conflict: {[]State{Pending, Held, Triaging}, Dead},

	start:   {[]State{Pending}, Delivering},           // in Redis, admit.lua and lease.lua do this
	gather:  {[]State{Pending, Delivering}, Gathered}, // its store gives it the end of its batch
	follow:  {unfinished, Running},
	retry:   {[]State{Delivering, Running}, Pending},
	giveUp:  {[]State{Delivering, Running}, Triaging},
	reject:  {[]State{Delivering}, Discarded},
	drop:    {unfinished, Discarded},
	deliver: {slices.Concat(unfinished, []State{Discarded}), Delivered},

	grantRetry: {[]State{Triaging}, Pending},
	die:        {[]State{Triaging}, Dead},
	dropReport: {[]State{Triaging}, Discarded},
	quarantine: {unfinished, Dead},
	rescue:     {States, Dead},

	replay:  {[]State{Dead, Delivered}, Pending},
	approve: {[]State{Held}, Pending},
	discard: {[]State{Dead, Held}, Discarded},
	abandon: {unfinished, Discarded},
	erase:   {[]State{Held, Pending, Triaging, Dead}, Discarded},

	spool: {[]State{Pending, Held}, Pending},
	park:  {States, Held},
}

// ErrIllegal means that the table of transitions has no such change.
var ErrIllegal = errors.New("the event's state does not allow that")

// Never is a wait that doesn't end.
const Never time.Duration = 1 << 62

// KeyAction is what a transition does to the event's key.
type KeyAction int

const (
	// KeepKey leaves the key alone until the event is finished. Then the key
	// expires after the window; a delivered event takes it back if it is free.
	KeepKey KeyAction = iota
	// ReleaseKey frees the key, if the event holds it.
	ReleaseKey
	// ClaimKey takes the key, unless another event holds it. Another key that
	// the event held before expires after the window.
	ClaimKey
	// IgnoreKey never touches the key.
	IgnoreKey
)

// Transition is the next version of an event. The functions that return one are
// pure: they change nothing, and the caller stores the result.
type Transition struct {
	// Event still has the token of the version that it follows.
	Event *Event
	// From is the state before a step, or "" if none was taken.
	From State
	// Delay is the wait for the event's next task, or Never.
	Delay time.Duration
	Key   KeyAction
	// Released means that the event may not have held its key before the step.
	Released bool
	// NewRequest means that the event's envelope, body and size replace the stored ones.
	NewRequest bool
	// Err is set if the event's state does not allow the step. No store takes such a transition.
	Err error
}

func (s State) allows(by step) bool { return slices.Contains(transitions[by].from, s) }

// Started returns the status of an event that has been leased for an attempt.
func (s Status) Started() Status {
	if s.State.allows(start) {
		s.State, s.Due = transitions[start].to, time.Time{}
	}
	return s
}

// EndedWith returns the status of a member whose batch has just finished.
func (s Status) EndedWith(batch Status) Status {
	if s.State == Gathered && batch.State.Finished() {
		s.State, s.Token = batch.State, batch.Token
	}
	return s
}

// take returns a copy of the event after a step.
func take(e Event, by step, delay time.Duration) Transition {
	if !e.State.allows(by) {
		return Transition{Event: &e, Err: fmt.Errorf("%w: %s, while it is %s", ErrIllegal, by, e.State)}
	}
	// A conflict may be stored beside a damaged key, which must go on stopping copies unless a person replays it.
	released := e.ReleasedKey() || e.Cause == CauseConflict && by != replay
	from := e.State
	e.State = transitions[by].to
	return Transition{Event: &e, From: from, Delay: delay, Released: released}
}

func (t Transition) withKey(action KeyAction) Transition {
	t.Key = action
	return t
}

func (t Transition) withCause(cause retrypolicy.Cause) Transition {
	t.Event.Cause = cause
	return t
}

// holdIfUnapproved keeps back a pending event that needs a person's approval.
func (t Transition) holdIfUnapproved() Transition {
	if t.Err != nil || !t.Event.Progress.NeedsApproval {
		return t
	}
	held := take(*t.Event, hold, Never)
	held.Key, held.Released = t.Key, t.Released
	return held
}

// Update stores the progress of an event that no worker has in hand, and keeps its schedule.
func Update(e Event) Transition {
	if e.Due.IsZero() {
		return Reschedule(e, Never)
	}
	return Reschedule(e, max(time.Until(e.Due), 0))
}

// Reschedule stores the event's progress as it now is, and sets when its next task is due.
func Reschedule(e Event, delay time.Duration) Transition { return Transition{Event: &e, Delay: delay} }
