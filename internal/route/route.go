// Package route holds the settings of a route, which every part that works on its events reads.
package route

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/upstream"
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
	Upstream   upstream.Sender
	OnFailure  upstream.Sender
	OnConflict OnConflict
	Window     time.Duration
	Wait       time.Duration
	Timeout    time.Duration
	// TimeoutIsChosen means that the admin has said how long a run can take, so that one far past it has hung.
	TimeoutIsChosen bool
	// Overtime is how long after Timeout an answer is still listened to.
	Overtime time.Duration
	// NoStreams gives a sender only whole answers.
	NoStreams  bool
	MaxBody    int64
	MaxReply   int64
	Limits     store.Limits
	Policy     retrypolicy.Policy
	Classifier retrypolicy.Classifier
	// Prepare, if set, may change the header and query of each attempt.
	Prepare func(*event.Event, *event.Request)
	// APIClients follows the IETF's Idempotency-Key draft: a copy of an event
	// under way is refused, and a relayed error is kept for copies.
	APIClients bool
	// Spool keeps events in the spool while the store fails.
	Spool bool
	// RetrySafe means a whole second run does no harm.
	RetrySafe bool
	// NoResume means the upstream is not the configured n8n.
	NoResume bool
	// NoFollow takes a 2xx for the end of the run.
	NoFollow bool
	// StuckAfter is how long a followed run may be under way before people are told.
	StuckAfter time.Duration
	// Reports marks the route whose events are n8n's error reports.
	Reports bool
	// KeepKeys lets an event keep its key even if it fails without having run.
	KeepKeys bool
	// DeadAlertAt is the number of dead letters past which people are told.
	DeadAlertAt int64
	// SecretFields names headers and query parameters that are credentials,
	// whatever they are called.
	SecretFields []string
	// Revealed names the headers and query parameters that people may see, beyond those known to be harmless.
	Revealed []string
	// Expect lists the silences that people are told of.
	Expect []Expectation
	// SignatureHeader is the provider's, which is among SecretFields, or "".
	SignatureHeader string
	// SecretTags stand for the provider's secrets, in order. One is too short to tell a right guess from many wrong ones.
	SecretTags []string
	// Identity lists the settings that tell a copy from a new event, or is "" if the route has none of its own.
	Identity string
	// KeepLast has a batch send only its newest member.
	KeepLast bool
	// BranchOf names the route that this one gets copies from, or is "".
	BranchOf string
	// BestEffort drops an event whose one attempt fails, and keeps the route from alerting or refusing a sender.
	BestEffort bool
}

// Expectation is that an event comes at least once in a period: to a path, or with the zero Path to any.
type Expectation struct {
	Path   event.Path
	Within time.Duration
}

// DefaultWindow is how long a key is remembered unless configured otherwise.
const DefaultWindow = 72 * time.Hour

// OvertimeFactor times the timeout is the default overtime.
const OvertimeFactor = 10

// New returns a route with the default settings and no upstream.
func New(name string) *Route {
	return &Route{
		Name:        name,
		OnConflict:  ConflictReview,
		Window:      DefaultWindow,
		Wait:        8 * time.Second,
		Timeout:     time.Minute,
		Overtime:    OvertimeFactor * time.Minute,
		MaxBody:     16 << 20,
		MaxReply:    64 << 10,
		Policy:      retrypolicy.Default(),
		DeadAlertAt: 1000,
		StuckAfter:  time.Hour,
		Limits: store.Limits{
			Lease:      30 * time.Second,
			MaxPending: 100_000, MaxBytes: 1 << 30, MaxDead: 10_000,
			History: 1000, HistoryBytes: 64 << 20, ReplyBytes: 16 << 20,
			Concurrency: 32,
			Breaker:     retrypolicy.Breaker{Threshold: 5, Cooldown: time.Minute},
		},
	}
}

// Branch returns a route for copies of this one's events. It shares what belongs to the requests, and has the defaults for their delivery.
func (r *Route) Branch(name string) *Route {
	b := New(r.Name + "." + name)
	b.BranchOf, b.Wait, b.Spool = r.Name, 0, r.Spool
	b.Window, b.OnConflict, b.MaxBody = r.Window, r.OnConflict, r.MaxBody
	b.Prepare, b.SecretFields, b.SignatureHeader = r.Prepare, r.SecretFields, r.SignatureHeader
	b.Revealed, b.Limits.HistoryAge = r.Revealed, r.Limits.HistoryAge
	return b
}

// MakeBestEffort sets BestEffort, and all that goes with it.
func (r *Route) MakeBestEffort() {
	r.BestEffort, r.NoResume, r.OnConflict, r.Limits.Breaker = true, true, ConflictDuplicate, retrypolicy.Breaker{}
}

// aboutBody matches the names of headers that sign or encode a body.
var aboutBody = regexp.MustCompile(`(?i)signature|hmac|digest|checksum|-sig$|^content-(md5|encoding|length)$`)

// HeaderForNewBody returns a request's header less what would not fit another body. Credentials that scope names stay.
func (r *Route) HeaderForNewBody(original http.Header) http.Header {
	header := original.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return name == r.SignatureHeader || aboutBody.MatchString(name) && !slices.Contains(r.SecretFields, name)
	})
	return header
}

// Table has the configured routes, by name.
type Table map[string]*Route

// OrDefault returns a route's settings, or the defaults if it is not configured.
func (t Table) OrDefault(name string) *Route {
	if r := t[name]; r != nil {
		return r
	}
	return New(name)
}

// keylessWindow is how long an event without a key is remembered: long enough to recognise
// a store command that was sent twice. One from a spool or a move can come much later.
const keylessWindow = 10 * time.Minute

// Change returns the change that stores a transition of one of the route's events.
func (r *Route) Change(t event.Transition) store.Change {
	switch ev := t.Event; {
	case ev.Key != "" || ev.MayBeBatch(): // its members' keys get a batch's window
		return store.NewChange(t, r.Window)
	case r.Spool || ev.Progress.Transferred || ev.Damage != 0: // a damaged event may have had a key
		return store.NewChange(t, max(r.Window, keylessWindow))
	}
	return store.NewChange(t, keylessWindow)
}

type timeoutError time.Duration

func (e timeoutError) Error() string {
	return fmt.Sprintf("no answer within the timeout of %s", time.Duration(e))
}

// TimeoutError is the error of a call that has had no answer in time.
func (r *Route) TimeoutError() error { return timeoutError(r.Timeout) }

// WithTimeout returns the context for one call to the upstream.
func (r *Route) WithTimeout() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), r.Timeout, r.TimeoutError())
}

// PrivateValues lists what an error about the event must not be quoted with.
func (r *Route) PrivateValues(ev *event.Event) redact.Private {
	private := redact.Fields{Secret: ev.SecretFields, Harmless: r.Revealed}.Private(ev.Request.Header, ev.Request.URI)
	header, body := ev.Request.Header, ev.Body
	private.Bodies = append(private.Bodies, func(use func(string)) {
		readable.WithText(header, body, use)
		if !utf8.Valid(body) {
			use(string(body)) // a binary format has its strings as they are
		}
	})
	if ev.Original != nil {
		// An error may still be about a run of the first request.
		first := r.PrivateValues(ev.AsReceived())
		private.Data, private.Secrets = append(private.Data, first.Data...), append(private.Secrets, first.Secrets...)
		private.Bodies = append(private.Bodies, first.Bodies...)
	}
	return private
}

// View returns one of the route's events as people see it.
func (r *Route) View(ev *event.Event) event.View { return ev.View(r.Revealed) }
