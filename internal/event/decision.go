package event

import (
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// Action is what a person does with an event.
type Action string

// The actions.
const (
	Replay  Action = "replay"
	Discard Action = "discard"
	Approve Action = "approve"
)

// Decision is a person's action on an event.
type Decision struct {
	Action Action    `json:"action"`
	Who    string    `json:"who"`
	At     time.Time `json:"at"`
	// Category is what the failure really was, if the person said.
	Category triage.Category `json:"category,omitzero"`
	Note     string          `json:"note,omitzero"`
	// FromTop has a replay send the event again, whatever n8n has of its run.
	FromTop bool `json:"from_top,omitzero"`
}

// Review is a decision beside what triage had suggested. It outlives its event.
type Review struct {
	// Serial orders a route's reviews by time.
	Serial  string            `json:"serial"`
	EventID ID                `json:"event_id"`
	Cause   retrypolicy.Cause `json:"cause,omitzero"`
	Verdict *triage.Verdict   `json:"verdict,omitzero"`
	Failure triage.Failure    `json:"failure,omitzero"`
	Decision
}
