// Package delivery takes an event in, makes its attempts and records their outcomes.
package delivery

import (
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/upstream"
)

// Result is what a sender is told of its event.
type Result string

// The results, as they appear in Hookguard-Status.
const (
	Delivered Result = "delivered"
	Rejected  Result = "rejected"
	Queued    Result = "queued"
	Dead      Result = "dead"
	Duplicate Result = "duplicate"
	Conflict  Result = "conflict"
	Ignored   Result = "ignored"
)

// Answer is for the sender of an event.
type Answer struct {
	Result Result
	ID     event.ID
	// Reply is the upstream's answer. Without one, hookguard acknowledges in its own words.
	Reply *event.Reply
	// Stream, if set, has the reply's body. Its reader abandons it when done.
	Stream *upstream.Stream
	// Unlike marks a duplicate whose query or body may differ from the first one's.
	Unlike bool
}

// Acknowledgement is the body of hookguard's own 2xx.
type Acknowledgement struct {
	ID     event.ID `json:"id,omitzero"`
	Status Result   `json:"status"`
}

// Refusal is an error that hookguard has answered with.
type Refusal struct {
	Status int
	// Ground is 0 unless it is one that loses a real sender's events.
	Ground Ground
}

// Ground is why a request was refused.
type Ground int

// The grounds.
const (
	BadSignature Ground = iota + 1
	TooLarge
	QueueFull
)

// Counter is told of a route's traffic.
type Counter interface {
	CountRequest(route string)
	// CountEvent is told of each new event that is stored or spooled.
	CountEvent(ev *event.Event)
	CountRefusal(route string, r Refusal)
	// CountMatch gets the tag of a secret that has verified a request.
	CountMatch(tag string)
	// CountTotals adds to today's totals.
	CountTotals(route string, c report.Counts)
	// CountAttempt gets the upstream's time, or 0 if the attempt didn't wait for the upstream.
	CountAttempt(route string, delivered bool, took time.Duration)
}
