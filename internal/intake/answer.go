package intake

import (
	"cmp"
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/provider"
	"github.com/hookguard/hookguard/internal/store"
)

const headerStatus = "Hookguard-Status"

// Results for requests that did not become events.
const (
	resultInvalid      = "invalid"
	resultRefused      = "refused"
	resultUnauthorized = "unauthorized"
	resultHandshake    = "handshake"
)

// Error is a fault in the request, which sending it again won't cure.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return e.Detail }

func (h *Handler) mark(w http.ResponseWriter, result string) {
	w.Header().Set(headerStatus, result)
	h.Metrics.Requests.WithLabelValues(h.Route.Name, result).Inc()
}

func (h *Handler) answer(w http.ResponseWriter, a delivery.Answer) {
	header := w.Header()
	if a.Reply != nil {
		for name, values := range a.Reply.Header {
			header[name] = append(header[name], values...)
		}
	}
	h.mark(w, string(a.Result))
	if a.ID != "" {
		header.Set(delivery.HeaderEventID, string(a.ID))
	}
	preset := h.preset()
	if a.Reply == nil && preset.Ack != nil {
		writeReply(w, h.AckStatus, preset.Ack)
		return
	}
	if a.Reply == nil {
		problem.WriteJSON(w, h.AckStatus, delivery.Acknowledgement{ID: a.ID, Status: a.Result})
		return
	}
	if a.Result == delivery.Duplicate {
		header.Set("Idempotent-Replayed", "true")
	}
	if _, typed := header["Content-Type"]; !typed {
		header["Content-Type"] = nil // or net/http would guess one
	}
	status := a.Reply.Status
	if preset.Only200 && a.Result != delivery.Rejected {
		status = http.StatusOK
	}
	w.WriteHeader(status)
	_, _ = w.Write(a.Reply.Body) // fails only if the sender has left
}

// fail returns the status that stands for the error, whatever a provider is told.
func (h *Handler) fail(w http.ResponseWriter, err error) (status int) {
	if invalid, ok := errors.AsType[*Error](err); ok {
		result := resultInvalid
		if invalid.Status == http.StatusUnauthorized || invalid.Status == http.StatusForbidden {
			result = resultUnauthorized
		}
		h.mark(w, result)
		problem.Write(w, invalid.Status, invalid.Detail)
		return invalid.Status
	}
	if errors.Is(err, delivery.ErrConflict) {
		h.mark(w, string(delivery.Conflict))
		problem.Write(w, http.StatusUnprocessableEntity, err.Error())
		return http.StatusUnprocessableEntity
	}
	if errors.Is(err, delivery.ErrInFlight) {
		h.mark(w, string(delivery.Duplicate))
		w.Header().Set("Retry-After", "1")
		problem.Write(w, http.StatusConflict, err.Error())
		return http.StatusConflict
	}
	h.Refuse(w, err)
	return http.StatusServiceUnavailable
}

func (h *Handler) preset() *provider.Preset {
	if h.provider == nil {
		return &noPreset
	}
	return &h.provider.Preset
}

var noPreset provider.Preset

// Refuse tells a sender that its event was not stored, and to try again.
func (h *Handler) Refuse(w http.ResponseWriter, err error) {
	h.refusalWarning.Do(func() { h.Log.Error("refusing events", zap.Error(err)) })
	detail, retryAfter := "the store is unavailable", "5"
	if errors.Is(err, errNoRoom) {
		detail = err.Error()
	} else if store.Answered(err) {
		detail, retryAfter = err.Error(), "30"
	}
	h.mark(w, resultRefused)
	w.Header().Set("Retry-After", retryAfter)
	problem.Write(w, cmp.Or(h.preset().RefuseStatus, http.StatusServiceUnavailable), "the event was not accepted: "+detail)
}
