package intake

import (
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
)

// Seen tells a workflow whether a key has been asked about before.
type Seen struct {
	Token  Token
	Window time.Duration
}

const maxSeenBody = 64 << 10

// Workflows may reach one endpoint under several names, so only its path sets it apart.
var seenKeys = idempotency.Reader{Keys: [][]idempotency.Part{mustParse("json:key")}, AnyHost: true, MaxBody: maxSeenBody}

type sighting struct {
	Duplicate bool   `json:"duplicate"`
	FirstSeen string `json:"first_seen"`
}

// Serve answers one check.
func (s Seen) Serve(e *delivery.Engine, w http.ResponseWriter, r *http.Request) {
	body, ok := s.Token.read(w, r, maxSeenBody)
	if !ok {
		return
	}
	id, err := seenKeys.Identify(r, body)
	if err != nil {
		problem.Write(w, http.StatusBadRequest, err.Error())
		return
	}
	if id.Key == "" {
		problem.Write(w, http.StatusBadRequest, `the body must be JSON with a "key" that is a number or a string that isn't empty`)
		return
	}
	// The token tells this call's own write from another's in the same instant.
	mine := time.Now().UTC().Format("2006-01-02T15:04:05.000Z07:00") + " " + event.NewToken()
	stored, err := e.Reserve(store.Swap{Key: idempotency.Sum("seen", string(id.Slot[:])), New: mine, TTL: s.Window, Refusable: true})
	if err != nil {
		e.Log.Error("can't check a key for hookguard_seen", zap.Error(err))
		w.Header().Set("Retry-After", "5")
		problem.Write(w, http.StatusServiceUnavailable, "the store is unavailable")
		return
	}
	firstSeen, _, _ := strings.Cut(stored, " ")
	problem.WriteJSON(w, http.StatusOK, sighting{Duplicate: stored != mine, FirstSeen: firstSeen})
}
