package intake

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/provider"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/upstream"
)

const headerStatus = "Hookguard-Status"

// Results for requests that did not become events.
const (
	resultInvalid      = "invalid"
	resultRefused      = "refused"
	resultUnauthorized = "unauthorized"
	resultHandshake    = "handshake"
	resultPassed       = "passed"
)

// Error is a fault in the request, which sending it again won't cure.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Responder tells senders what has become of their requests.
type Responder struct {
	AckStatus int
	// Ack, if set, replaces hookguard's JSON acknowledgement, and with AckAlways the upstream's answer to a success too.
	Ack       *provider.Reply
	AckAlways bool
	CORS      CORS

	// These come from a preset.
	only200, hidesRedirects bool
	refuseStatus            int

	route          string
	log            *zap.Logger
	metrics        *metrics.Set
	refusalWarning rate.Sometimes
	downloads      downloads
}

func (rs *Responder) mark(w http.ResponseWriter, result string) {
	w.Header().Set(headerStatus, result)
	rs.metrics.Requests.WithLabelValues(rs.route, result).Inc()
}

// addHeader copies the texts too. Those of a stored reply share their memory with its body, which they would keep.
func addHeader(to, from http.Header) {
	for name, values := range from {
		all := to[name]
		for _, value := range values {
			all = append(all, strings.Clone(value))
		}
		to[strings.Clone(name)] = all
	}
}

func (rs *Responder) answer(w http.ResponseWriter, r *http.Request, a delivery.Answer) {
	header := w.Header()
	if a.Stream != nil {
		defer a.Stream.Abandon()
	}
	if rs.AckAlways && a.Reply != nil && a.Result != delivery.Rejected && a.Reply.Status < http.StatusBadRequest {
		a.Reply = nil
	}
	if a.Reply == nil || len(a.Reply.Header) == 0 {
		rs.CORS.allow(header, r)
	} else {
		addHeader(header, a.Reply.Header)
	}
	rs.mark(w, string(a.Result))
	if a.ID != "" {
		header.Set(delivery.HeaderEventID, string(a.ID))
	}
	if a.Reply == nil && rs.Ack != nil {
		writeReply(w, rs.AckStatus, rs.Ack)
		return
	}
	if a.Reply == nil {
		problem.WriteJSON(w, rs.AckStatus, delivery.Acknowledgement{ID: a.ID, Status: a.Result})
		return
	}
	if a.Result == delivery.Duplicate {
		header.Set("Idempotent-Replayed", "true")
	}
	if _, typed := header["Content-Type"]; !typed {
		header["Content-Type"] = nil // or net/http would guess one
	}
	status := a.Reply.Status
	if a.Result != delivery.Rejected && rs.mustBe200(status) {
		status = http.StatusOK
	}
	w.WriteHeader(status)
	switch {
	case a.Stream != nil:
		defer context.AfterFunc(r.Context(), a.Stream.Abandon)()
		rs.downloads.relay(w, a.Stream)
	case len(a.Reply.Body) > smallAnswer:
		rs.downloads.relay(w, upstream.StreamOf(a.Reply.Body))
	default:
		_, _ = w.Write(a.Reply.Body) // fails only if the sender has left
	}
}

// mustBe200 reports whether the sender would take a success with this status for a failure.
func (rs *Responder) mustBe200(status int) bool {
	if status/100 == 3 {
		return rs.hidesRedirects
	}
	return rs.only200
}

// fail returns the status that stands for the error, whatever a provider is told.
func (rs *Responder) fail(w http.ResponseWriter, r *http.Request, err error) (status int) {
	rs.CORS.allow(w.Header(), r)
	if invalid, ok := errors.AsType[*Error](err); ok {
		result := resultInvalid
		if invalid.Status == http.StatusUnauthorized || invalid.Status == http.StatusForbidden {
			result = resultUnauthorized
		}
		rs.mark(w, result)
		problem.Write(w, invalid.Status, invalid.Detail)
		return invalid.Status
	}
	if errors.Is(err, delivery.ErrConflict) {
		rs.mark(w, string(delivery.Conflict))
		problem.Write(w, http.StatusUnprocessableEntity, err.Error())
		return http.StatusUnprocessableEntity
	}
	if errors.Is(err, delivery.ErrInFlight) {
		rs.mark(w, string(delivery.Duplicate))
		w.Header().Set("Retry-After", "1")
		problem.Write(w, http.StatusConflict, err.Error())
		return http.StatusConflict
	}
	rs.refuse(w, err)
	return http.StatusServiceUnavailable
}

// Refuse tells a sender that its event was not stored, and to try again.
func (rs *Responder) Refuse(w http.ResponseWriter, r *http.Request, err error) { rs.fail(w, r, err) }

func (rs *Responder) refuse(w http.ResponseWriter, err error) {
	rs.refusalWarning.Do(func() { rs.log.Error("refusing events", zap.Error(err)) })
	detail, retryAfter := "the store is unavailable", "5"
	if errors.Is(err, errNoRoom) {
		detail = err.Error()
	} else if store.Answered(err) {
		detail, retryAfter = err.Error(), "30"
	}
	rs.mark(w, resultRefused)
	w.Header().Set("Retry-After", retryAfter)
	problem.Write(w, cmp.Or(rs.refuseStatus, http.StatusServiceUnavailable), "the event was not accepted: "+detail)
}
