package event

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// MaxAttempts is how many attempts an event's history keeps: the first and the newest.
const MaxAttempts = 50

// Attempt is one try at delivery.
type Attempt struct {
	At time.Time `json:"at"`
	// Via is empty for an attempt whose instance died.
	Via        Via               `json:"via,omitzero"`
	Execution  string            `json:"execution_id,omitzero"`
	Outcome    retrypolicy.Class `json:"outcome"`
	Status     int               `json:"status,omitzero"`
	DurationMS int64             `json:"duration_ms"`
	RequestID  string            `json:"request_id,omitzero"`
	// Error is a redacted excerpt of what went wrong.
	Error string `json:"error,omitzero"`
	// Unsure marks a redirect that may have come after the workflow's work.
	Unsure bool `json:"unsure,omitzero"`
	// Overdue marks an attempt that outlasted its timeout, and has had no answer since that calls for a retry.
	Overdue bool `json:"overdue,omitzero"`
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

// Ended returns when the attempt had its answer.
func (a Attempt) Ended() time.Time { return a.At.Add(time.Duration(a.DurationMS) * time.Millisecond) }

// AwaitsLateAnswer reports whether the attempt has timed out, and is within its overtime.
func (a Attempt) AwaitsLateAnswer(overtime time.Duration) bool {
	return a.Overdue && a.Status == 0 && time.Since(a.Ended()) < overtime
}

func (a Attempt) mayHaveRun() bool {
	if a.Outcome == retrypolicy.Rejected {
		// Taking a status out of `retry { on }` doesn't make it harmless.
		return a.Unsure || a.Overdue || a.Status >= http.StatusInternalServerError || a.Status == http.StatusRequestTimeout
	}
	if a.Outcome == retrypolicy.Running || a.Outcome == retrypolicy.Interrupted {
		return a.Via != Checked
	}
	return a.Outcome == retrypolicy.Failed || a.Outcome == retrypolicy.Delivered
}

// Record adds an attempt to the event's history.
func (e *Event) Record(a Attempt) {
	p := &e.Progress
	if len(p.Attempts) >= MaxAttempts {
		p.Attempts = append(p.Attempts[:1:1], p.Attempts[2:]...)
	}
	p.Attempts = append(p.Attempts, a)
	if a.mayHaveRun() {
		p.PossibleRuns++
	}
	if a.mayHaveRun() || a.Via == Resumed {
		p.Run.ByPerson = false
	}
	if a.Via != Checked {
		p.RoundAttempts++
	}
	e.AttemptCount++
	e.Unrouted = a.Outcome == retrypolicy.Unrouted
}

// RecordEnd gives the attempt that left the event running the outcome of its run.
func (e *Event) RecordEnd(outcome retrypolicy.Class, execution, problem string) {
	if n := len(e.Progress.Attempts); n > 0 {
		e.Progress.Attempts = slices.Clone(e.Progress.Attempts)
		last := &e.Progress.Attempts[n-1]
		last.Outcome, last.Execution, last.Error = outcome, execution, problem
	}
}

// JustRetried reports whether the newest attempt is the event's second, not counting those that only checked.
func (p *Progress) JustRetried() bool {
	tries := 0
	for _, a := range p.Attempts {
		if a.Via != Checked {
			tries++
		}
	}
	return tries == 2 && p.Attempts[len(p.Attempts)-1].Via != Checked
}

// HasAttempt reports whether an attempt is in the event's history.
func (p *Progress) HasAttempt(a Attempt) bool {
	return slices.ContainsFunc(p.Attempts, func(known Attempt) bool { return known.At.Equal(a.At) && known.Via == a.Via })
}

// LastAttempt returns the newest attempt, or the zero value.
func (e *Event) LastAttempt() Attempt {
	if len(e.Progress.Attempts) == 0 {
		return Attempt{}
	}
	return e.Progress.Attempts[len(e.Progress.Attempts)-1]
}

// LastRun returns the newest attempt that may have run, and a time that is not after its start.
// The two differ for an attempt that was cut off, which is dated by its takeover.
func (e *Event) LastRun() (last Attempt, since time.Time) {
	attempts := e.Progress.Attempts
	for i, a := range slices.Backward(attempts) {
		switch {
		case !a.mayHaveRun() || a.Via == Checked:
		case a.Via != "":
			return a, a.At
		case i > 0:
			return a, attempts[i-1].At
		default:
			return a, e.ReceivedAt
		}
	}
	return Attempt{At: time.Now()}, e.ReceivedAt
}

// Failure returns all that triage is told of the event.
func (e *Event) Failure() triage.Failure {
	f, last := e.Progress.Run.Fault.Failure(), e.LastAttempt()
	f.Source = cmp.Or(f.Source, e.ID.Route())
	if f.Error == "" || last.Outcome == retrypolicy.Unavailable {
		f = triage.Failure{Source: f.Source, Node: f.Node, Error: last.Error}
		if last.Status != 0 {
			f.Status = strconv.Itoa(last.Status)
		}
	}
	return f
}
