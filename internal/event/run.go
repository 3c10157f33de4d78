package event

import (
	"cmp"
	"time"

	"github.com/hookguard/hookguard/triage"
)

// Fault is what n8n says of a failed execution, with its error redacted.
type Fault struct {
	Execution    string `json:"execution_id,omitzero"`
	Workflow     string `json:"workflow_id,omitzero"`
	WorkflowName string `json:"workflow_name,omitzero"`
	Node         string `json:"node,omitzero"`
	NodeType     string `json:"node_type,omitzero"`
	// Status is an HTTP status, or a code such as ECONNRESET.
	Status string `json:"status,omitzero"`
	Error  string `json:"error,omitzero"`
	// Details is the rest of what n8n has on the error, for triage. Alerts leave it out.
	Details string `json:"details,omitzero"`
	// URL is the execution's page, if a report named it.
	URL string `json:"url,omitzero"`
}

// Failure returns what triage is told of the fault.
func (f Fault) Failure() triage.Failure {
	return triage.Failure{
		Source: cmp.Or(f.WorkflowName, f.Workflow), Node: f.Node, NodeType: f.NodeType, Status: f.Status, Error: f.Error, Details: f.Details,
	}
}

// WithoutDetails leaves out what only triage needs.
func (f Fault) WithoutDetails() Fault {
	f.Details = ""
	return f
}

// withoutText leaves nothing that may quote a request.
func (f Fault) withoutText() Fault {
	f.Error, f.Details = "", ""
	return f
}

// Run is what is known of an event's run in n8n.
type Run struct {
	// AbandonedRuns is how many of the event's possible runs no longer count, because
	// the event was sent again from the start. Since is when that was decided.
	AbandonedRuns int       `json:"written_off,omitzero"`
	Since         time.Time `json:"since,omitzero"`
	// Root is the execution that began the run, once found.
	Root string `json:"root,omitzero"`
	// RootCreated tells Root from an execution that has its id in a later database.
	RootCreated time.Time `json:"root_created,omitzero"`
	// Fault describes the newest execution of the run, and End how that ended, if badly.
	Fault Fault `json:"fault,omitzero"`
	End   End   `json:"end,omitzero"`
	// Suspects are the executions that a running event waits for if n8n doesn't show which is its own.
	Suspects []string `json:"suspects,omitzero"`
	// SeenAt is a recent time at which a running event's execution had not ended.
	SeenAt time.Time `json:"seen_at,omitzero"`
	// Answered is set once the run has given the sender's answer, which the event's key keeps.
	Answered bool `json:"answered,omitzero"`
	// BusySince is when a running event began to run, or last woke. It is zero while the execution waits.
	BusySince time.Time `json:"busy_since,omitzero"`
	// ByPerson is set from a replay until the next attempt that may have run.
	ByPerson bool `json:"by_person,omitzero"`
}

// End is how an execution that did not succeed has ended.
type End string

// The ends. Only the first can be resumed.
const (
	EndFailed End = "failed"
	// EndCutOff is a crash, a timeout, or a failure whose data n8n has erased.
	EndCutOff End = "cut_off"
	// EndStopped is a person's doing in n8n.
	EndStopped End = "stopped"
	// EndSpent is a failure whose one resume has been asked for, with no result.
	EndSpent End = "spent"
	// EndUnknown means that n8n doesn't show the execution, or doesn't show that it is this event's.
	EndUnknown End = "unknown"
)

// Busy reports whether the event is running and its execution is not waiting. Such events count against max_running.
func (e *Event) Busy() bool { return e.State == Running && !e.Progress.Run.BusySince.IsZero() }

// abandonRun has the next attempt send the event as if it had never run.
func (p *Progress) abandonRun(now time.Time) {
	p.Run, p.StartsOver = Run{AbandonedRuns: p.PossibleRuns, Since: now}, false
}

// Start is where a replay begins.
type Start string

// The starts of a replay.
const (
	StartResume Start = "resume"
	StartTop    Start = "top"
	// StartUnknown is either, depending on what n8n shows then.
	StartUnknown Start = "unknown"
)

// ReplayPlan tells a person what a replay would do.
type ReplayPlan struct {
	Starts Start  `json:"starts"`
	Says   string `json:"says"`
	// NeedsFromTop means that the execution has gone since the event died, so that a replay must ask for the top.
	NeedsFromTop bool `json:"needs_from_top,omitzero"`
}
