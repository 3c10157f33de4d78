package delivery

import (
	"context"
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// OnConflict is what becomes of a request with a known key and another body.
type OnConflict string

// The choices of OnConflict.
const (
	ConflictReview    OnConflict = "review"
	ConflictDuplicate OnConflict = "duplicate"
	ConflictReject    OnConflict = "reject"
)

// Route is one queue and its settings.
type Route struct {
	Name       string
	Upstream   Upstream
	OnFailure  Upstream
	OnConflict OnConflict
	Window     time.Duration
	Wait       time.Duration
	Timeout    time.Duration
	MaxBody    int64
	MaxReply   int64
	Limits     store.Limits
	Policy     retrypolicy.Policy
	Classifier retrypolicy.Classifier
	// Prepare, if set, may change the header of each attempt.
	Prepare func(*event.Event, http.Header)
	// APIClients follows the IETF's Idempotency-Key draft: a copy of an event
	// under way is refused, and a relayed error is kept for copies.
	APIClients bool
	// Spool keeps events in Config.Spool while the store fails.
	Spool bool
	// RetrySafe means a whole second run does no harm.
	RetrySafe bool
	// NoResume means the upstream is not the configured n8n.
	NoResume bool
	// Reports marks the route of NewReportRoute.
	Reports bool
	// DeadAlertAt is the number of dead letters past which people are told.
	DeadAlertAt int64
	// SecretFields names headers and query parameters that are credentials,
	// whatever they are called.
	SecretFields []string
}

// DefaultWindow is how long a key is remembered unless configured otherwise.
const DefaultWindow = 72 * time.Hour

// NewRoute returns a route with the default settings and no upstream.
func NewRoute(name string) *Route {
	return &Route{
		Name:        name,
		OnConflict:  ConflictReview,
		Window:      DefaultWindow,
		Wait:        8 * time.Second,
		Timeout:     time.Minute,
		MaxBody:     16 << 20,
		MaxReply:    64 << 10,
		Policy:      retrypolicy.Default(),
		DeadAlertAt: 1000,
		Limits: store.Limits{
			Lease:      30 * time.Second,
			MaxPending: 100_000, MaxBytes: 1 << 30, MaxDead: 10_000,
			History: 1000, HistoryBytes: 64 << 20,
			Concurrency: 32,
			Breaker:     retrypolicy.Breaker{Threshold: 5, Cooldown: time.Minute},
		},
	}
}

// keylessWindow is how long the slot of an event without a key is kept: long
// enough to recognise a store command that was sent twice. One from a spool or a move can come much later.
const keylessWindow = 10 * time.Minute

func (r *Route) windowFor(ev *event.Event) time.Duration {
	switch {
	case ev.Key != "":
		return r.Window
	case r.Spool || ev.Progress.Transferred:
		return max(r.Window, keylessWindow)
	}
	return keylessWindow
}

// Upstream sends one request, once.
type Upstream interface {
	// Send keeps up to keep bytes of the reply's body.
	Send(ctx context.Context, r event.Request, body []byte, keep int64) Exchange
}

// Dialer is an Upstream whose servers can be checked without sending them a request.
type Dialer interface {
	Addresses() []string
	Dial(ctx context.Context, address string) error
}

// Exchange is what came of one Send.
type Exchange struct {
	// Reply is nil if no status arrived.
	Reply *event.Reply
	// Partial means the reply's body was too large to keep, or broke off.
	Partial bool
	// Unsent means the request provably reached nobody.
	Unsent bool
	// Err says why there is no reply.
	Err error
}
