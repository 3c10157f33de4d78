package store

import (
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Change is the next version of an event. Its state is never Delivering.
type Change struct {
	// Event has the new status, with a fresh token, and the new progress.
	Event *event.Event
	// Expect is the token of the version that the change is based on.
	Expect string
	// From is that version's state, or "" if it stays. No store reads it.
	From event.State
	// Delay is the wait for the event's next task. With event.Never none is scheduled. A pending event may have been due since before now.
	Delay time.Duration
	Key   event.KeyAction
	// Released means that the event may not hold its key. For any other, a damaged key passes for its own, or it could never be freed.
	Released bool
	// Window is how long the key is kept once the event is finished.
	Window time.Duration
	Reply  *event.Reply
	Signal retrypolicy.Signal
	// Review, if set, is kept apart from the event.
	Review *event.Review
	// NewRequest means that the event's envelope, body and size are stored too.
	NewRequest bool
	// Forget deletes the event and frees its key in place of the change,
	// unless a copy of it was admitted.
	Forget bool

	illegal error
}

// Applied is the result of a Change.
type Applied struct {
	Forgotten bool
	// Scheduled reports whether the route has events waiting for an attempt.
	Scheduled bool
}

// NewChange returns the change that stores a transition, under a fresh token.
func NewChange(t event.Transition, window time.Duration) Change {
	next := *t.Event
	next.Token = event.NewToken()
	return Change{Event: &next, Expect: t.Event.Token, From: t.From, Delay: t.Delay, Key: t.Key, Released: t.Released, Window: window, NewRequest: t.NewRequest, illegal: t.Err}
}

// Encoded is the stored form of what a Change writes.
type Encoded struct {
	Progress, Holder []byte
	// Review is nil if the change has none.
	Review []byte
}

// Encode fails for a transition that the event's state did not allow.
func (c Change) Encode() (Encoded, error) {
	if c.illegal != nil {
		return Encoded{}, c.illegal
	}
	progress, err := c.Event.EncodeProgress()
	encoded := Encoded{Progress: progress, Holder: c.Event.Holder(c.Reply).Encode()}
	if err == nil && c.Review != nil {
		encoded.Review, err = EncodeReview(*c.Review)
	}
	return encoded, err
}

// Supersedes reports whether the change ends an event that ran, or may have. The failed events
// under its KeyHash, its ConflictHash and its ContestedKey are then marked as Superseded, but for the holder of the last.
func (c Change) Supersedes() bool {
	if c.NewRequest && c.Key == event.IgnoreKey {
		return false // it had ended before
	}
	return c.Event.State == event.Delivered || c.Event.State == event.Discarded && c.Event.Progress.PossibleRuns > 0
}

// Batch returns the serial of a gathered event's batch, or else "".
func (c Change) Batch() string {
	if batch := c.Event.Progress.Links.Batch; batch != "" && c.Event.State == event.Gathered {
		return batch.Serial()
	}
	return ""
}

// MayEndBatch reports whether the change finishes an event that may have members.
func (c Change) MayEndBatch() bool { return c.Event.State.Finished() && c.Event.MayBeBatch() }

// FreesMembers reports whether it discards a dead batch that never ran. Its members' keys go free, as its own would have.
func (c Change) FreesMembers() bool {
	return c.Event.State == event.Discarded && c.Event.Cause != "" && c.Event.Progress.PossibleRuns == 0
}

// UnwellPath returns the name of the event's path if the change counts against its breaker, or else "".
func (c Change) UnwellPath() string {
	if c.Signal == retrypolicy.NoSignal || c.Signal == retrypolicy.Healthy {
		return ""
	}
	return c.Event.PathName()
}

// WithoutReply returns what is left of an encoded holder once its reply has to go, or nil if it is too small for that.
func WithoutReply(holder []byte) []byte {
	if len(holder) <= SmallHolder {
		return nil
	}
	return event.DecodeHolder(string(holder)).WithoutReply().Encode()
}

// EncodeReview returns a review's stored form, which starts with its serial.
func EncodeReview(review event.Review) ([]byte, error) {
	encoded, err := json.Marshal(review)
	return append([]byte(review.Serial), encoded...), err
}

// DecodeReview reads what EncodeReview wrote. A damaged review keeps its place in a list, and says so.
func DecodeReview(stored []byte) (review event.Review) {
	serial := stored[:min(len(stored), event.SerialLen)]
	if json.Unmarshal(stored[len(serial):], &review) != nil {
		return event.Review{Serial: string(serial), Decision: event.Decision{Note: "The record of this decision is damaged."}}
	}
	return review
}
