package event

import (
	"fmt"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// View is an event as the admin API and on_failure show it.
type View struct {
	ID            ID                `json:"id"`
	Route         string            `json:"route"`
	Key           string            `json:"key"`
	State         State             `json:"state"`
	Cause         retrypolicy.Cause `json:"cause,omitzero"`
	ConflictsWith ID                `json:"conflicts_with,omitzero"`
	Damaged       []string          `json:"damaged,omitzero"`
	Superseded    bool              `json:"superseded,omitzero"`
	ReceivedAt    time.Time         `json:"received_at"`
	NextAttemptAt time.Time         `json:"next_attempt_at,omitzero"`
	Attempts      []Attempt         `json:"attempts"`
	Verdict       *triage.Verdict   `json:"verdict"`
	Decision      *Decision         `json:"decision"`
	Tried         string            `json:"tried,omitzero"`
	N8n           Fault             `json:"n8n,omitzero"`
	Reports       []ID              `json:"reports,omitzero"`
	ReportOn      ID                `json:"report_on,omitzero"`
	Request       RequestView       `json:"request"`
	// FirstRequest is the request as it came, if it has been amended.
	FirstRequest *RequestView `json:"first_request,omitzero"`
	// Version is for an action to carry, so that it applies only to the event as it is shown here.
	Version    string     `json:"version"`
	Decisions  []Decision `json:"decisions,omitzero"`
	ErrorGroup string     `json:"error_group,omitzero"`
	// BodyGone marks an event that was Erased, or that has left the history and then has EndedAt.
	BodyGone bool      `json:"body_gone,omitzero"`
	Erased   bool      `json:"erased,omitzero"`
	EndedAt  time.Time `json:"ended_at,omitzero"`
	// Comparison comes with a conflict's body.
	Comparison *readable.Comparison `json:"comparison,omitzero"`
	// Waiting marks a running event whose execution waits.
	Waiting bool `json:"waiting,omitzero"`
	Links
	// WaitsFor is set for a pending event that waits for more than its time and a free slot.
	WaitsFor   Awaited `json:"waits_for,omitzero"`
	HoldsGroup bool    `json:"holds_group,omitzero"`

	// The rest is left for the caller to set.
	Replay *ReplayPlan `json:"replay,omitzero"`
	// Behind is the first event in the line of this one's group, and Why says what this one waits for, in words.
	Behind ID     `json:"behind,omitzero"`
	Why    string `json:"why,omitzero"`
	// Warning is what a person should know before an approval or a replay. Conflicts are the unfinished events that came with this one's key.
	Warning   string     `json:"warning,omitzero"`
	Conflicts []ID       `json:"conflicts,omitzero"`
	Reply     *ReplyView `json:"reply,omitzero"`
	// Repeated marks the answer to an action that had been taken already.
	Repeated bool `json:"repeated,omitzero"`
}

// Awaited is what a pending event waits for.
type Awaited string

// What an event can wait for.
const (
	AwaitsGroup Awaited = "group"
	AwaitsBatch Awaited = "batch"
	AwaitsPath  Awaited = "path"
)

func (s Status) awaited() Awaited {
	switch {
	case s.State != Pending:
	case s.Waits == Parked:
		return AwaitsPath
	case s.Gathers:
		return AwaitsBatch
	case s.Waits == Behind:
		return AwaitsGroup
	}
	return ""
}

// Within returns the view less its links to the routes that a person may not see.
func (v View) Within(sees func(route string) bool) View {
	hidden := func(id ID) bool { return id != "" && !sees(id.Route()) }
	v.Reports, v.Copies = slices.DeleteFunc(slices.Clone(v.Reports), hidden), slices.DeleteFunc(slices.Clone(v.Copies), hidden)
	for _, link := range []*ID{&v.ReportOn, &v.CopyOf, &v.Part.Original} {
		if hidden(*link) {
			*link = ""
		}
	}
	return v
}

// Title names the event for people: by its key, or as a batch.
func (v View) Title() string {
	if len(v.Members) > 0 {
		return fmt.Sprintf("(batch of %d)", len(v.Members))
	}
	return v.Key
}

// RequestView is a request with its credentials masked.
type RequestView struct {
	Method     string `json:"method"`
	Host       string `json:"host"`
	URI        string `json:"uri"`
	RemoteAddr string `json:"remote_addr"`
	Payload
}

// Payload is a masked header, and a body.
type Payload struct {
	Headers http.Header `json:"headers"`
	// A body is in Body if it is UTF-8, and otherwise in BodyBase64.
	Body       string `json:"body,omitzero"`
	BodyBase64 []byte `json:"body_base64,omitzero"`
}

// Bytes returns the body as it came.
func (p Payload) Bytes() []byte { return append([]byte(p.Body), p.BodyBase64...) }

// Readable returns the start of the body, for people.
func (p Payload) Readable(limit int) readable.Excerpt {
	return readable.Show(p.Headers, p.Bytes(), limit)
}

func payloadOf(shown http.Header, body []byte) Payload {
	if utf8.Valid(body) {
		return Payload{Headers: shown, Body: string(body)}
	}
	return Payload{Headers: shown, BodyBase64: body}
}

// ReplyView is the upstream's answer, as the event's key keeps it for copies.
type ReplyView struct {
	Status int `json:"status"`
	Payload
}

// View returns the reply with its header masked.
func (r *Reply) View(revealed []string) *ReplyView {
	return &ReplyView{Status: r.Status, Payload: payloadOf(redact.Fields{Harmless: revealed}.Header(r.Header), r.Body)}
}

// View masks the headers and query parameters that are neither known to be harmless, nor named in revealed.
func (e *Event) View(revealed []string) View {
	fields := redact.Fields{Secret: e.SecretFields, Harmless: revealed}
	v := View{
		ID: e.ID, Route: e.ID.Route(), Key: e.Key, State: e.State, Cause: e.Cause,
		ConflictsWith: e.Progress.ConflictsWith, Damaged: e.Damage.Parts(), Superseded: e.Superseded, ReceivedAt: e.ReceivedAt,
		Attempts: append([]Attempt{}, e.Progress.Attempts...), Verdict: e.Progress.Verdict,
		Decision: e.Progress.Decision, Tried: e.Progress.Tried, N8n: e.Progress.Run.Fault, Reports: e.Progress.Reports, ReportOn: e.Progress.ReportOn,
		Request: FormOf(e).view(fields),
	}
	if e.Original != nil {
		v.FirstRequest = new(FormOf(e.AsReceived()).view(fields))
	}
	v.Waiting = e.State == Running && !e.Busy()
	v.Links, v.WaitsFor, v.HoldsGroup = e.Progress.Links, e.awaited(), e.HoldsGroup()
	if e.State == Pending && e.Waits == NoObstacle {
		v.NextAttemptAt = e.Due
	}
	v.Version, v.Decisions, v.ErrorGroup = e.Version(), e.Progress.Decisions(), e.ErrorGroup()
	v.BodyGone, v.Erased, v.EndedAt = e.BodyGone(), e.Progress.Erased, e.Ended
	if e.Body != nil {
		v.Comparison = e.Progress.Comparison
	}
	return v
}

func (r Form) view(fields redact.Fields) RequestView {
	return RequestView{Method: r.Method, Host: r.Host, RemoteAddr: r.RemoteAddr, URI: fields.URI(r.URI), Payload: payloadOf(fields.Header(r.Header), r.Body)}
}

// LastError returns what n8n, or else the newest attempt, said went wrong.
func (v View) LastError() string {
	if v.State == Delivered || v.State == Running {
		return ""
	}
	if v.N8n.Error != "" || len(v.Attempts) == 0 {
		return v.N8n.Error
	}
	return v.Attempts[len(v.Attempts)-1].Error
}
