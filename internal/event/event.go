// Package event defines a stored event, every change of its state, and its encoding.
package event

import (
	"net/http"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// State is where an event stands.
type State string

// The states of an event.
const (
	Held       State = "held"
	Pending    State = "pending"
	Gathered   State = "gathered"
	Delivering State = "delivering"
	Running    State = "running"
	Triaging   State = "triaging"
	Delivered  State = "delivered"
	Dead       State = "dead"
	Discarded  State = "discarded"
)

// States lists every state.
var States = []State{Held, Pending, Gathered, Delivering, Running, Triaging, Delivered, Dead, Discarded}

// Finished reports whether the event is kept only as history.
func (s State) Finished() bool { return s == Delivered || s == Discarded }

// Undelivered reports whether the event is neither finished nor dead. Such events count against max_pending.
// A gathered one doesn't, since its batch stands for it.
func (s State) Undelivered() bool { return !s.Finished() && s != Dead && s != Gathered }

// Failed reports whether the event has used up its attempts, and waits for triage or for a person.
func (s State) Failed() bool { return s == Triaging || s == Dead }

const (
	// CauseConflict marks a dead letter that came with another event's key.
	CauseConflict retrypolicy.Cause = "conflict"
	// CauseWorkflowFailed marks an error report from n8n, or a run whose error no retry would cure.
	CauseWorkflowFailed retrypolicy.Cause = "workflow_failed"
	// CauseCorrupt marks a dead letter whose stored record was found damaged.
	CauseCorrupt retrypolicy.Cause = "corrupt"
)

// Causes lists every cause of a dead letter.
var Causes = []retrypolicy.Cause{
	retrypolicy.CauseExhausted, retrypolicy.CauseMayHaveRun, retrypolicy.CauseRejected,
	retrypolicy.CauseUnrouted, retrypolicy.CauseUnavailable, retrypolicy.CauseThrottled, retrypolicy.CauseInterrupted,
	CauseConflict, CauseWorkflowFailed, CauseCorrupt,
}

// Event is one accepted request and what has become of it.
type Event struct {
	ID ID
	Envelope
	// Body is nil in an event that was read without it.
	Body []byte
	Status
	Progress Progress
	// Damage is what the store could not read of the event. It is found on reading.
	Damage Damage
	// Ended is set only in an event that is Remembered.
	Ended time.Time
}

// Envelope is the part of an event that only a person changes, less its body.
type Envelope struct {
	ReceivedAt  time.Time
	Key         string
	Fingerprint idempotency.Digest
	// Content is zero in an event that an earlier release stored.
	Content idempotency.Digest
	// Sender tells who may read the stored reply.
	Sender idempotency.Digest
	// Path is the digest of the normalised path.
	Path    idempotency.Digest
	Request Request
	// SecretFields names the request's credentials beyond those known by their names.
	SecretFields []string
	// BodySum is a checksum of the body, or 0 if there is none.
	BodySum int64
	// Original is nil unless the request has been amended.
	Original *Original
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
	// KeyHash names the key that the event holds, or last held, together with its scope.
	KeyHash idempotency.Digest
	// Due is when work on the event is next due, by the store's clock, or zero.
	Due time.Time
	// AttemptCount counts attempts of every outcome. The breaker probes with the event that has the fewest.
	AttemptCount int
	// Unrouted is set while the last outcome was n8n's 404.
	Unrouted bool
	// Size is what the event counts against limits in bytes.
	Size int64
	// Superseded is set by the store once a copy has run while this event was a dead letter without the key.
	Superseded bool
	Turn
}

// Progress is the part of an event that changes and that a store keeps unread.
type Progress struct {
	Round retrypolicy.Round `json:"round"`
	// PossibleRuns counts the attempts that may have started the workflow, over all rounds.
	PossibleRuns int             `json:"runs,omitzero"`
	Attempts     []Attempt       `json:"attempts,omitzero"`
	Verdict      *triage.Verdict `json:"verdict,omitzero"`
	// RoundAttempts counts the attempts since the arrival or last replay that did more than check.
	RoundAttempts int `json:"round_tries,omitzero"`
	// TriageRetries counts the retries that triage granted since then.
	TriageRetries int `json:"extra_retries,omitzero"`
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
	// ContestedKey is that key's hash.
	ContestedKey []byte `json:"contested_slot,omitzero"`
	// Comparison is with that event's body, which may leave the history before a person looks.
	Comparison *readable.Comparison `json:"comparison,omitzero"`
	// Advice has the line of configuration that would have avoided the conflict.
	Advice string `json:"advice,omitzero"`
	// Decision is the newest. Earlier has the first and those that led up to it, up to MaxAttempts.
	Decision *Decision  `json:"decision,omitzero"`
	Earlier  []Decision `json:"earlier_decisions,omitzero"`
	// Erased is set once a person has removed the event's content.
	Erased bool `json:"erased,omitzero"`
	// StartsOver is set in a dead letter that has been amended, until it is replayed.
	StartsOver bool `json:"starts_over,omitzero"`
	// SpooledKey is the key's hash while the event is in the spool, which files it under its ConflictHash.
	SpooledKey []byte `json:"spooled_key,omitzero"`
	// DiedAt is when the event last became a dead letter, if not on arrival.
	DiedAt time.Time `json:"died_at,omitzero"`
	// NeedsApproval is set from the arrival of an event that does, until it has it.
	NeedsApproval bool `json:"needs_approval,omitzero"`
	// Transferred is set if the event came from the spool or from a moved file, which may offer it again after a crash.
	Transferred bool `json:"transferred,omitzero"`
	// Lost is damage to the request that was found earlier. A copy in another store would otherwise look whole.
	Lost Damage `json:"lost,omitzero"`
	// LastAction tells one action of a person from the next.
	LastAction string `json:"last_action,omitzero"`
	// OnFailureErrors counts the failed calls of on_failure for this death.
	OnFailureErrors int   `json:"notice_failures,omitzero"`
	Links           Links `json:"links,omitzero"`
	// FormerBatches had the event as a member before it was replayed, and have its content.
	FormerBatches []ID `json:"former_batches,omitzero"`
	// LinksLost is set for good once the progress has been found damaged.
	LinksLost bool `json:"links_lost,omitzero"`
}

// ConflictHash names the event's key together with its body. A conflict is stored under it, and so once for each body.
func (e *Event) ConflictHash() idempotency.Digest {
	return idempotency.Sum(string(e.KeyHash[:]), string(e.Fingerprint[:]))
}

// Contested returns the key that the event came with, if it was kept as a conflict.
func (e *Event) Contested() (key idempotency.Digest, ok bool) {
	ok = copy(key[:], e.Progress.ContestedKey) == len(key)
	return key, ok
}

// keylessHash stands in for the key of an event that has none.
func (id ID) keylessHash() idempotency.Digest { return idempotency.Sum(string(id)) }

// Attach notes an error report, up to MaxAttempts of them.
func (p *Progress) Attach(report ID) {
	if len(p.Reports) < MaxAttempts && !slices.Contains(p.Reports, report) {
		p.Reports = append(p.Reports, report)
	}
}
