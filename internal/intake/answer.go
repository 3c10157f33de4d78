package intake

import (
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
)

const headerStatus = "Hookguard-Status"

// Results for requests that did not become events.
const (
	resultInvalid = "invalid"
	resultRefused = "refused"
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
	w.WriteHeader(a.Reply.Status)
	_, _ = w.Write(a.Reply.Body) // fails only if the sender has left
}

func (g *Gate) fail(w http.ResponseWriter, err error) {
	if invalid, ok := errors.AsType[*Error](err); ok {
		g.mark(w, resultInvalid)
		problem.Write(w, invalid.Status, invalid.Detail)
		return
	}
	if errors.Is(err, delivery.ErrConflict) {
		g.mark(w, string(delivery.Conflict))
		problem.Write(w, http.StatusUnprocessableEntity, err.Error())
		return
	}
	g.Refuse(w, err)
}

// Refuse tells a sender that its event was not stored, and to try again.
func (g *Gate) Refuse(w http.ResponseWriter, err error) {
	g.refusalWarning.Do(func() { g.Log.Error("refusing events", zap.Error(err)) })
	detail, retryAfter := "the store is unavailable", "5"
	if store.Answered(err) {
		detail, retryAfter = err.Error(), "30"
	}
	g.mark(w, resultRefused)
	w.Header().Set("Retry-After", retryAfter)
	problem.Write(w, http.StatusServiceUnavailable, "the event was not accepted: "+detail)
}
