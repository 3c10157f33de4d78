package event

import "time"

// Fault is what n8n says of a failed execution, with its error redacted.
type Fault struct {
	Execution    string `json:"execution_id,omitzero"`
	Workflow     string `json:"workflow_id,omitzero"`
	WorkflowName string `json:"workflow_name,omitzero"`
	Node         string `json:"node,omitzero"`
	// Status is an HTTP status, or a code such as ECONNRESET.
	Status string `json:"status,omitzero"`
	Error  string `json:"error,omitzero"`
	// URL is the execution's page, if a report named it.
	URL string `json:"url,omitzero"`
}

// Run is what is known of an event's run in n8n.
type Run struct {
	// AbandonedRuns is how many of the event's possible runs no longer count, because
	// the event was sent again from the start. Since is when that was decided.
	AbandonedRuns int       `json:"written_off,omitzero"`
	Since         time.Time `json:"since,omitzero"`
	// Root is the execution that began the run, once found.
	Root string `json:"root,omitzero"`
	// Fault describes the newest execution of the run.
	Fault Fault `json:"fault,omitzero"`
	// ByPerson is set from a replay until the next attempt that may have run.
	ByPerson bool `json:"by_person,omitzero"`
}

// abandonRun has the next attempt send the event as if it had never run.
func (p *Progress) abandonRun(now time.Time) {
	p.Run = Run{AbandonedRuns: p.PossibleRuns, Since: now}
}

// Via is how an attempt went about its work.
type Via string

// The ways of an attempt.
const (
	// Sent is a request for an event that had not run.
	Sent Via = "sent"
	// Resent is a request for an event that may have run before.
	Resent Via = "resent"
	// Resumed carried a failed execution on from its failed node.
	Resumed Via = "resumed"
	// Checked only asked n8n how the run stands.
	Checked Via = "checked"
)
