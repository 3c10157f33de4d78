package intake

import (
	"net/http"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/seen"
)

// Seen tells a workflow whether a key has been asked about before.
type Seen struct {
	Token  Token
	Window time.Duration
}

const maxSeenBody = 64 << 10

// Workflows may reach one endpoint under several names, so only its path sets it apart.
var seenKeys = idempotency.Reader{Keys: [][]idempotency.Part{mustParse("json:key")}, AnyHost: true, MaxBody: maxSeenBody}

// Serve answers one check.
func (s Seen) Serve(keys seen.Keys, w http.ResponseWriter, r *http.Request) {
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
	sighting, err := keys.Check(id.Slot, s.Window)
	if err != nil {
		w.Header().Set("Retry-After", "5")
		problem.Write(w, http.StatusServiceUnavailable, "the store is unavailable")
		return
	}
	problem.WriteJSON(w, http.StatusOK, sighting)
}
