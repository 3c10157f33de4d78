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

func (g *Gate) mark(w http.ResponseWriter, result string) {
	w.Header().Set(headerStatus, result)
	g.Metrics.Requests.WithLabelValues(g.Route.Name, result).Inc()
}

func (g *Gate) answer(w http.ResponseWriter, a delivery.Answer) {
	header := w.Header()
	if a.Reply != nil {
		for name, values := range a.Reply.Header {
			header[name] = append(header[name], values...)
		}
	}
	g.mark(w, string(a.Result))
	header.Set(delivery.HeaderEventID, string(a.ID))
	preset := g.preset()
	if a.Reply == nil && preset.Ack != nil {
		writeReply(w, g.AckStatus, preset.Ack)
		return
	}
	if a.Reply == nil {
		problem.WriteJSON(w, g.AckStatus, delivery.Acknowledgement{ID: a.ID, Status: a.Result})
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

func (g *Gate) fail(w http.ResponseWriter, err error) {
	if invalid, ok := errors.AsType[*Error](err); ok {
		result := resultInvalid
		if invalid.Status == http.StatusUnauthorized || invalid.Status == http.StatusForbidden {
			result = resultUnauthorized
		}
		g.mark(w, result)
		problem.Write(w, invalid.Status, invalid.Detail)
		return
	}
	if errors.Is(err, delivery.ErrConflict) {
		g.mark(w, string(delivery.Conflict))
		problem.Write(w, http.StatusUnprocessableEntity, err.Error())
		return
	}
	if errors.Is(err, delivery.ErrInFlight) {
		g.mark(w, string(delivery.Duplicate))
		w.Header().Set("Retry-After", "1")
		problem.Write(w, http.StatusConflict, err.Error())
		return
	}
	g.Refuse(w, err)
}

func (g *Gate) preset() *provider.Preset {
	if g.provider == nil {
		return &noPreset
	}
	return &g.provider.Preset
}

var noPreset provider.Preset

// Refuse tells a sender that its event was not stored, and to try again.
func (g *Gate) Refuse(w http.ResponseWriter, err error) {
	g.refusalWarning.Do(func() { g.Log.Error("refusing events", zap.Error(err)) })
	detail, retryAfter := "the store is unavailable", "5"
	if errors.Is(err, errNoRoom) {
		detail = err.Error()
	} else if store.Answered(err) {
		detail, retryAfter = err.Error(), "30"
	}
	g.mark(w, resultRefused)
	w.Header().Set("Retry-After", retryAfter)
	problem.Write(w, cmp.Or(g.preset().RefuseStatus, http.StatusServiceUnavailable), "the event was not accepted: "+detail)
}
