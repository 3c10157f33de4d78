package event

import (
	"bytes"
	"time"

	"github.com/hookguard/hookguard/idempotency"
)

// The transitions here come before an event is stored, or between two stores.

// New returns an event that has just arrived. keyHash counts only if the envelope has a key.
func New(id ID, token string, envelope Envelope, body []byte, keyHash idempotency.Digest, needsApproval bool) *Event {
	e := Event{ID: id, Envelope: envelope, Body: body, Status: Status{Token: token, KeyHash: keyHash}}
	if e.Key == "" {
		e.KeyHash = id.keylessHash()
	}
	e.Size, e.BodySum = e.RequestSize(), bodySum(body)
	e.Progress.Round.Since, e.Progress.NeedsApproval = e.ReceivedAt, needsApproval
	return take(e, arrive, 0).holdIfUnapproved().Event
}

// NewBatch returns the event that delivers members, the first of which is leased. It takes over that one's attempt and its turn.
func NewBatch(id ID, envelope Envelope, body []byte, members []*Event, now time.Time) *Event {
	e := New(id, NewToken(), envelope, body, idempotency.Digest{}, false)
	e.Status, e.Progress.Round.Since = e.Started(), now
	e.Group, e.Progress.Links.Group = members[0].Group, members[0].Progress.Links.Group
	for _, member := range members {
		e.Progress.Links.Members = append(e.Progress.Links.Members, member.ID)
	}
	return e
}

// AsReport makes a new event an error report, which needs triage and no attempt.
func AsReport(e Event, fault Fault) Transition {
	e.Cause, e.Progress.Run = CauseWorkflowFailed, Run{Root: fault.Execution, Fault: fault}
	return take(e, report, 0)
}

// AsConflict makes a dead letter of an event whose key another event holds.
func AsConflict(e Event, holder ID) Transition {
	e.Progress.ConflictsWith, e.Progress.ContestedKey = holder, bytes.Clone(e.KeyHash[:])
	e.Cause, e.KeyHash = CauseConflict, e.ConflictHash()
	return take(e, conflict, 0)
}

// IntoSpool files a new event under its key and body, since only the real store can tell which body came first.
func IntoSpool(e Event) Transition {
	e.Progress.SpooledKey = bytes.Clone(e.KeyHash[:])
	e.KeyHash = e.ConflictHash()
	return take(e, spool, 0)
}

// OutOfSpool returns a spooled event as it arrived. Its status in the spool doesn't matter, since the
// real store knows whether it has had the event. One whose request or key is lost comes out as a dead letter.
func OutOfSpool(e Event, token string, now time.Time) Transition {
	keyHash := e.Progress.SpooledKey
	if keyHash == nil {
		keyHash = e.Progress.ContestedKey // where format 1 keeps it
	}
	e.Status = Status{State: e.State, Token: token, KeyHash: e.ID.keylessHash(), Size: e.Size}
	e.Progress = Progress{Round: e.Progress.Round, NeedsApproval: e.Progress.NeedsApproval, Links: e.Progress.Links, Transferred: true}
	if keyHash == nil {
		e.Damage |= DamagedProgress
	}
	e.Damage &^= DamagedStatus
	if e.Damage != 0 {
		return Quarantine(e, now)
	}
	copy(e.KeyHash[:], keyHash)
	return take(e, arrive, 0).holdIfUnapproved()
}

// parkedToken marks an event that has been copied into another store, and has yet to get its real state there.
const parkedToken = "moving"

// Park is the first half of a move to another store: the copy is held, so that nothing works on it.
func Park(e Event) Transition {
	e.Cause, e.Token = "", parkedToken
	return take(e, park, Never)
}

// Unpark is the second half of a move: it makes the transition apply to the parked copy only.
// The event's key has been moved already, and is only ever released.
func (t Transition) Unpark() Transition {
	e := *t.Event
	e.Token, t.Event = parkedToken, &e
	if t.Key != ReleaseKey {
		t.Key = IgnoreKey
	}
	return t
}

// HalfMoved reports whether the event is parked.
func (s Status) HalfMoved() bool { return s.Token == parkedToken }
