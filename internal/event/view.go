package event

import (
	"net/http"
	"time"
	"unicode/utf8"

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
	ReceivedAt    time.Time         `json:"received_at"`
	NextAttemptAt time.Time         `json:"next_attempt_at,omitzero"`
	Attempts      []Attempt         `json:"attempts"`
	Verdict       *triage.Verdict   `json:"verdict"`
	Tried         string            `json:"tried,omitzero"`
	N8n           Fault             `json:"n8n,omitzero"`
	Reports       []ID              `json:"reports,omitzero"`
	ReportOn      ID                `json:"report_on,omitzero"`
	Request       RequestView       `json:"request"`
}

// RequestView is a request with its credentials masked.
type RequestView struct {
	Method     string      `json:"method"`
	Host       string      `json:"host"`
	URI        string      `json:"uri"`
	RemoteAddr string      `json:"remote_addr"`
	Headers    http.Header `json:"headers"`
	// A body is in Body if it is UTF-8, and otherwise in BodyBase64.
	Body       string `json:"body,omitzero"`
	BodyBase64 []byte `json:"body_base64,omitzero"`
}

// View returns the event with its credentials masked.
func (e *Event) View() View {
	r := e.Request
	v := View{
		ID: e.ID, Route: e.ID.Route(), Key: e.Key, State: e.State, Cause: e.Cause,
		ConflictsWith: e.Progress.ConflictsWith, ReceivedAt: e.ReceivedAt,
		Attempts: append([]Attempt{}, e.Progress.Attempts...), Verdict: e.Progress.Verdict,
		Tried: e.Progress.Tried, N8n: e.Progress.Run.Fault, Reports: e.Progress.Reports, ReportOn: e.Progress.ReportOn,
		Request: RequestView{
			Method: r.Method, Host: r.Host, RemoteAddr: r.RemoteAddr,
			URI: redact.URI(r.URI, e.SecretFields), Headers: redact.Header(r.Header, e.SecretFields),
		},
	}
	if e.State == Pending {
		v.NextAttemptAt = e.Due
	}
	if utf8.Valid(e.Body) {
		v.Request.Body = string(e.Body)
	} else {
		v.Request.BodyBase64 = e.Body
	}
	return v
}
