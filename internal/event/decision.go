package event

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// Action is what a person does with an event, or with a route.
type Action string

// The actions.
const (
	Replay  Action = "replay"
	Discard Action = "discard"
	Approve Action = "approve"
	Erase   Action = "erase"
	Amend   Action = "amend"
	Pause   Action = "pause"
	Resume  Action = "resume"
)

var (
	// Actions lists every action on an event.
	Actions = []Action{Replay, Discard, Approve, Erase, Amend}
	// Recorded adds those on a route.
	Recorded = append(slices.Clip(Actions), Pause, Resume)
)

// Done returns the action's past participle.
func (a Action) Done() string { return strings.TrimSuffix(string(a), "e") + "ed" }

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
	// Version is the event's when it was decided on.
	Version string `json:"version,omitzero"`
	// Changed names what an amendment has changed, and has no values.
	Changed []string `json:"changed,omitzero"`
}

// Repeats reports whether d asks for what an earlier decision has done.
func (d Decision) Repeats(earlier Decision) bool {
	return d.Version == earlier.Version && d.Action == earlier.Action && d.FromTop == earlier.FromTop
}

// Version changes with all that bears on a decision: the event's state, its attempts and the decisions before.
// Unlike its token, it stays while a dead letter's alert and on_failure are worked on.
func (e *Event) Version() string {
	sum := idempotency.Sum(string(e.ID), string(e.State), string(e.Cause), e.Progress.LastAction, strconv.Itoa(e.AttemptCount))
	return hex.EncodeToString(sum[:5])
}

// Decisions returns those that the event keeps, oldest first.
func (p *Progress) Decisions() []Decision {
	if p.Decision == nil {
		return nil
	}
	return append(slices.Clip(p.Earlier), *p.Decision)
}

// Replayed reports whether a person has ever replayed the event.
func (p *Progress) Replayed() bool {
	return slices.ContainsFunc(p.Decisions(), func(d Decision) bool { return d.Action == Replay })
}

func (p *Progress) noteDecision(d Decision) {
	if p.Earlier, p.Decision = p.Decisions(), &d; len(p.Earlier) >= MaxAttempts {
		p.Earlier = slices.Delete(p.Earlier, 1, 2)
	}
}

// Review is a decision beside what triage had suggested. It outlives its event.
type Review struct {
	// Serial orders a route's reviews by time.
	Serial  string            `json:"serial"`
	EventID ID                `json:"event_id"`
	Key     string            `json:"key,omitzero"`
	Cause   retrypolicy.Cause `json:"cause,omitzero"`
	Verdict *triage.Verdict   `json:"verdict,omitzero"`
	Failure triage.Failure    `json:"failure,omitzero"`
	Decision
	// Route is not stored, and is set by whoever reads it.
	Route string `json:"route,omitzero"`
	// A pause or a resume has no event. It may have a Path, a time Until which it holds, and a Rate.
	Path  string    `json:"path,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Rate  float64   `json:"rate,omitzero"`
}

// Terms says in words what an amendment changed, or for how long and at what rate a route was paused or resumed.
func (r Review) Terms() string {
	terms := slices.Clone(r.Changed)
	if !r.Until.IsZero() {
		terms = append(terms, "until "+r.Until.UTC().Format(time.DateTime+" UTC"))
	}
	if r.Rate > 0 {
		terms = append(terms, fmt.Sprintf("drain at %.4g a second", r.Rate))
	}
	return strings.Join(terms, ", ")
}
