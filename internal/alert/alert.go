// Package alert tells people of failures: it stores alerts, groups like ones,
// and sends them to chat services, email and webhooks.
package alert

import (
	"cmp"
	"slices"

	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/triage"
)

// Alert is one thing that people should hear of. It must hold no event body or credential.
type Alert struct {
	// Route, Path, Workflow and Cause make up the kind, by which alerts are grouped.
	Route    string `json:"route,omitzero"`
	Path     string `json:"path,omitzero"`
	Workflow string `json:"workflow,omitzero"`
	Cause    string `json:"cause"`
	// AnyPath leaves Path out of the kind, where senders can make paths without number.
	AnyPath bool `json:"-"`

	// Title says what failed, or which condition holds.
	Title string `json:"title"`
	// Error is already redacted.
	Error   string          `json:"error,omitzero"`
	Verdict *triage.Verdict `json:"verdict,omitzero"`
	// Tried says what was tried, or why nothing was.
	Tried string `json:"tried,omitzero"`
	Hint  string `json:"hint,omitzero"`

	EventID     string `json:"event_id,omitzero"`
	Key         string `json:"key,omitzero"`
	ExecutionID string `json:"execution_id,omitzero"`
	// Replay says how to replay the event.
	Replay string `json:"replay,omitzero"`
	Link   string `json:"link,omitzero"`

	// Condition marks something that lasts, and Resolved its end.
	Condition bool `json:"condition,omitzero"`
	Resolved  bool `json:"resolved"`
	// Count is how many failures, or changes of a condition, this stands for. Zero means one.
	Count int `json:"count"`
	// EventIDs names the first ten events of those counted.
	EventIDs []string `json:"event_ids,omitzero"`
}

// Sizes of an alert's fields, in bytes.
const (
	maxID       = 128
	maxSentence = 400
	maxError    = 2000
)

const maxEventIDs = 10

// bounded puts each field on one line of limited size, so that no text can
// pose as another field or swell the store.
func (a Alert) bounded() Alert {
	bound := func(limit int, fields ...*string) {
		for _, field := range fields {
			*field = redact.Cut(redact.Line(*field), limit)
		}
	}
	bound(maxID, &a.Route, &a.Workflow, &a.Cause, &a.EventID, &a.Key, &a.ExecutionID)
	bound(maxSentence, &a.Path, &a.Title, &a.Tried, &a.Hint, &a.Replay, &a.Link)
	bound(maxError, &a.Error)
	if a.Verdict != nil {
		a.Verdict = new(*a.Verdict)
		bound(maxSentence, &a.Verdict.Reason)
	}
	a.Title = cmp.Or(a.Title, a.Cause)
	a.Count, a.EventIDs = max(a.Count, 1), nil
	if a.EventID != "" {
		a.EventIDs = []string{a.EventID}
	}
	return a
}

// merge returns the newer alert, counting the older one too. Either may be nil.
func merge(older, newer *Alert) *Alert {
	if older == nil || newer == nil {
		return cmp.Or(older, newer)
	}
	both := *newer
	both.Count += older.Count
	both.EventIDs = slices.Clone(older.EventIDs)
	for _, id := range newer.EventIDs {
		if len(both.EventIDs) < maxEventIDs && !slices.Contains(both.EventIDs, id) {
			both.EventIDs = append(both.EventIDs, id)
		}
	}
	return &both
}
