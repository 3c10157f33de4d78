// Package event defines a stored event and its encoding.
package event

import (
	"net/http"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// State is where an event stands.
type State string

// The states of an event.
const (
	Held       State = "held"
	Pending    State = "pending"
	Delivering State = "delivering"
	Triaging   State = "triaging"
	Delivered  State = "delivered"
	Dead       State = "dead"
	Discarded  State = "discarded"
)

// States lists every state.
var States = []State{Held, Pending, Delivering, Triaging, Delivered, Dead, Discarded}

// Finished reports whether the event is kept only as history.
func (s State) Finished() bool { return s == Delivered || s == Discarded }

const (
	// CauseConflict marks a dead letter that came with another event's key.
	CauseConflict retrypolicy.Cause = "conflict"
	// CauseWorkflowFailed marks an error report from n8n.
	CauseWorkflowFailed retrypolicy.Cause = "workflow_failed"
)

// Causes lists every cause of a dead letter.
var Causes = []retrypolicy.Cause{
	retrypolicy.CauseExhausted, retrypolicy.CauseMayHaveRun, retrypolicy.CauseRejected,
	retrypolicy.CauseUnrouted, retrypolicy.CauseUnavailable, retrypolicy.CauseThrottled, retrypolicy.CauseInterrupted,
	CauseConflict, CauseWorkflowFailed,
}

// Event is one accepted request and what has become of it.
type Event struct {
	ID ID
	Envelope
	// Body is nil in an event that was read without it.
	Body []byte
	Status
	Progress Progress
}

// Envelope is the part of an event that never changes, less its body.
type Envelope struct {
	ReceivedAt  time.Time
	Key         string
	Fingerprint idempotency.Digest
	// Sender tells who may read the stored reply.
	Sender idempotency.Digest
	// Path is the digest of the normalised path.
	Path    idempotency.Digest
	Request Request
	// SecretFields names the request's credentials beyond those known by their names.
	SecretFields []string
}

// Request is what it takes to send a request again as it came.
type Request struct {
	Method, Host, URI, Proto, RemoteAddr string
	TLS                                  bool
	Header                               http.Header
}

// Status is the part of an event that a store reads and indexes.
type Status struct {
	State State
	// Cause is why the event is, or is about to be, a dead letter.
	Cause retrypolicy.Cause
	// Token is new after every change. Only who knows it can make the next.
	Token string
	// Slot is the key that the event holds, or last held.
	Slot idempotency.Digest
	// Due is when work on the event is next due, by the store's clock, or zero.
	Due time.Time
	// Tries counts attempts of every outcome. The breaker probes with the lowest.
	Tries int
	// Unrouted is set while the last outcome was n8n's 404.
	Unrouted bool
	// Size is what the event counts against limits in bytes.
	Size int64
}

// Progress is the part of an event that changes and that a store keeps unread.
type Progress struct {
	Round retrypolicy.Round `json:"round"`
	// Runs counts the attempts that may have run, over all rounds.
	Runs     int             `json:"runs,omitzero"`
	Attempts []Attempt       `json:"attempts,omitzero"`
	Verdict  *triage.Verdict `json:"verdict,omitzero"`
	// RoundTries counts the attempts since the arrival or last replay that did more than check.
	RoundTries int `json:"round_tries,omitzero"`
	// ExtraRetries counts those that triage granted.
	ExtraRetries int `json:"extra_retries,omitzero"`
	// Tried tells people what was tried, and why no more was.
	Tried string `json:"tried,omitzero"`
	Run   Run    `json:"run,omitzero"`
	// Reports are the error reports on this event. ReportOn is the reverse.
	Reports  []ID `json:"reports,omitzero"`
	ReportOn ID   `json:"report_on,omitzero"`
	// Alerted is set once this death's alert is stored.
	Alerted bool `json:"alerted,omitzero"`
	// ConflictsWith is the event that held this one's key when it came.
	ConflictsWith ID `json:"conflicts_with,omitzero"`
	// ContestedSlot is that key's slot.
	ContestedSlot []byte    `json:"contested_slot,omitzero"`
	Decision      *Decision `json:"decision,omitzero"`
	// DiedAt is when the event last became a dead letter, if not on arrival.
	DiedAt time.Time `json:"died_at,omitzero"`
	// NeedsApproval is set from the arrival of an event that does, until it has it.
	NeedsApproval bool `json:"needs_approval,omitzero"`
	// Transferred is set if the event came from a spool or a former store, which may offer it again.
	Transferred bool `json:"transferred,omitzero"`
	// LastAction tells one action of a person from the next.
	LastAction string `json:"last_action,omitzero"`
	// NoticeFailures counts the failed calls of on_failure for this death.
	NoticeFailures int `json:"notice_failures,omitzero"`
}

// SideSlot is the slot for this body of the event's key, which it takes if it is a conflict.
func (e *Event) SideSlot() idempotency.Digest {
	return idempotency.Sum(string(e.Slot[:]), string(e.Fingerprint[:]))
}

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
}

func (a Attempt) mayHaveRun() bool {
	if a.Outcome == retrypolicy.Rejected {
		// Taking a status out of `retry { on }` doesn't make it harmless.
		return a.Status >= http.StatusInternalServerError || a.Status == http.StatusRequestTimeout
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
		p.Runs++
	}
	if a.mayHaveRun() || a.Via == Resumed {
		p.Run.ByPerson = false
	}
	if a.Via != Checked {
		p.RoundTries++
	}
	e.Tries++
	e.Unrouted = a.Outcome == retrypolicy.Unrouted
}

// LastAttempt returns the newest attempt, or the zero value.
func (e *Event) LastAttempt() Attempt {
	if len(e.Progress.Attempts) == 0 {
		return Attempt{}
	}
	return e.Progress.Attempts[len(e.Progress.Attempts)-1]
}

// LastRunEnded returns when the newest attempt that may have run ended.
func (e *Event) LastRunEnded() time.Time {
	for _, a := range slices.Backward(e.Progress.Attempts) {
		if a.mayHaveRun() {
			return a.At.Add(time.Duration(a.DurationMS) * time.Millisecond)
		}
	}
	return time.Time{}
}

// Attach notes an error report, up to MaxAttempts of them.
func (p *Progress) Attach(report ID) {
	if len(p.Reports) < MaxAttempts && !slices.Contains(p.Reports, report) {
		p.Reports = append(p.Reports, report)
	}
}

// Reply is an upstream's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Holder is what a slot remembers of the event that holds it. It outlives the event.
type Holder struct {
	Serial      string
	Fingerprint idempotency.Digest
	Sender      idempotency.Digest

	Delivered bool
	// Reply is nil unless the event was delivered and its reply kept.
	Reply *Reply
}

// Holder returns what the event's slot should remember of it.
func (e *Event) Holder(reply *Reply) Holder {
	return Holder{
		Serial: e.ID.Serial(), Fingerprint: e.Fingerprint, Sender: e.Sender,
		Delivered: e.State == Delivered, Reply: reply,
	}
}
