package caddymodule

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/intake"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Retry says how often and how soon an event is tried again.
type Retry struct {
	// How many attempts may fail. Default: 5.
	Attempts int `json:"attempts,omitempty"`
	// The first wait, which then doubles. Default: 1s.
	Base caddy.Duration `json:"base,omitempty"`
	// The longest wait. Default: 30s.
	Cap caddy.Duration `json:"cap,omitempty"`
	// The share by which each wait is spread, both ways. Default: 0.3.
	Jitter *float64 `json:"jitter,omitempty"`
	// The statuses that count as failed, where 5 means 5xx. Default: [5, 408].
	On []int `json:"on,omitempty"`
	// Never resend what may have run.
	AtMostOnce bool `json:"at_most_once,omitempty"`
	// How long an unavailable or throttling upstream is waited for. Default: 24h.
	MaxAge caddy.Duration `json:"max_age,omitempty"`
	// How long n8n's 404s are retried. Default: 5m.
	NotFoundFor caddy.Duration `json:"not_found_for,omitempty"`
}

// Rate is a number of attempts in a period.
type Rate struct {
	Attempts int            `json:"attempts"`
	Per      caddy.Duration `json:"per"`
}

func (r *Rate) check() error {
	if r != nil && (r.Attempts < 1 || r.spacing() < time.Microsecond || time.Duration(r.Per) > maxDuration) {
		return errors.New("rate needs a number of attempts and a period, such as 20/1s, and at most a million a second")
	}
	return nil
}

func (r *Rate) spacing() time.Duration {
	if r == nil {
		return 0
	}
	return time.Duration(r.Per) / time.Duration(r.Attempts)
}

// Breaker holds attempts back from an upstream that is down or overloaded.
type Breaker struct {
	Off bool `json:"off,omitempty"`
	// How many events in a row open it. Default: 5.
	Threshold int `json:"threshold,omitempty"`
	// The wait before an overloaded upstream is probed. Default: 60s.
	Cooldown caddy.Duration `json:"cooldown,omitempty"`
}

// Success says which answers count as delivered. All that is set must hold.
type Success struct {
	// Statuses, where 2 means 2xx. Default: [2].
	Status []int `json:"status,omitempty"`
	// Headers, as in Caddy's response matcher.
	Header http.Header `json:"header,omitempty"`
	// A regular expression for the first MiB of the body.
	Body string `json:"body,omitempty"`
}

// DeadLetters bounds a route's dead letters, none of which is ever evicted.
type DeadLetters struct {
	// Dead letters past this number count against max_pending. Default: 10000.
	Max *int64 `json:"max,omitempty"`
	// The number past which an alert goes out. Default: 1000.
	AlertAt int64 `json:"alert_at,omitempty"`
}

const (
	// maxSize keeps a stored value within what Redis and bbolt take.
	maxSize = 256 << 20
	// maxDuration keeps sums of times from overflowing.
	maxDuration = 10 * 365 * 24 * time.Hour
)

func override[T comparable](setting *T, value T) {
	if value != *new(T) {
		*setting = value
	}
}

func overridePointer[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

func valueOf[T any](p *T) (value T) {
	overridePointer(&value, p)
	return value
}

// within lets zero through, which stands for the default.
func within[T int | int64 | float64 | time.Duration](option string, value, low, high T) error {
	if value == 0 || value >= low && value <= high {
		return nil
	}
	return fmt.Errorf("%s is %v, and must be from %v to %v", option, value, low, high)
}

func checkDuration(option string, d caddy.Duration) error {
	return within(option, time.Duration(d), time.Millisecond, maxDuration)
}

func checkCount[T int | int64](option string, n T) error {
	if n < 0 {
		return fmt.Errorf("%s must not be negative", option)
	}
	return nil
}

func oneOf(option, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, and must be one of: %s", option, value, strings.Join(choices, ", "))
}

func checkStatuses(option string, statuses []int) error {
	for _, status := range statuses {
		if (status < 2 || status > 5) && (status < 200 || status > 599) {
			return fmt.Errorf("%s: %d is not a status from 200 to 599, nor a class such as 5xx", option, status)
		}
	}
	return nil
}

// check finds bad values. The Caddyfile parser calls it after each option, to name the line.
func (h *Handler) check() error {
	_, keyErr := h.keys()
	_, scopeErr := h.scope()
	_, allowErr := h.allowed()
	errs := []error{
		keyErr, scopeErr, allowErr,
		oneOf("missing_key", h.MissingKey, "pass", "reject"),
		oneOf("on_conflict", h.OnConflict, "review", "duplicate", "reject"),
		oneOf("on_store_error", h.OnStoreError, "refuse", "spool"),
		h.Rate.check(),
		oneOf("resume", h.Resume, "on", "off"),
		checkDuration("window", h.Window),
		checkDuration("wait", valueOf(h.Wait)),
		checkDuration("timeout", h.Timeout),
		within("ack_status", h.AckStatus, 200, 299),
		within("max_body", h.MaxBody, 1, maxSize),
		within("max_reply", valueOf(h.MaxReply), 1, maxRelayedSetting),
		checkCount("max_pending", h.MaxPending),
		checkCount("max_pending_bytes", h.MaxPendingBytes),
		checkCount("history", valueOf(h.History)),
		checkCount("history_bytes", h.HistoryBytes),
		within("concurrency", h.Concurrency, 1, 100_000),
		valueOf(h.Retry).check(), valueOf(h.Breaker).check(), valueOf(h.Success).check(),
		checkCount("dead_letters max", valueOf(valueOf(h.DeadLetters).Max)),
		checkCount("dead_letters alert_at", valueOf(h.DeadLetters).AlertAt),
	}
	if !event.ValidRoute(h.Name) {
		errs = append(errs, fmt.Errorf("%q is not a route's name: use up to 64 letters, digits, dots, dashes and underscores", h.Name))
	}
	if len(h.To) > 0 && h.Deliver != nil {
		errs = append(errs, errors.New("to and deliver are both set: keep one"))
	}
	if h.RetrySafe && valueOf(h.Retry).AtMostOnce {
		errs = append(errs, errors.New("retry_safe and at_most_once contradict each other: keep one"))
	}
	for _, method := range h.Methods {
		// A misspelt method would leave the real one unguarded.
		errs = append(errs, oneOf("a method", strings.ToUpper(method), "POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS"))
	}
	return errors.Join(errs...)
}

const maxRelayedSetting = 16 << 20

func (h *Handler) checkComplete() error {
	if len(h.To) == 0 && len(valueOf(h.Deliver).Routes) == 0 {
		return errors.New("events have nowhere to go: add to <upstream>, or deliver { <handlers> }")
	}
	return nil
}

func (r Retry) check() error {
	if r.Cap != 0 && r.Base > r.Cap {
		return errors.New("retry base is above cap: raise cap")
	}
	if slices.ContainsFunc(r.On, func(status int) bool { return status == 2 || status/100 == 2 }) {
		return errors.New("retry on can't name a 2xx: to retry one, leave it out of success")
	}
	return errors.Join(
		within("retry attempts", r.Attempts, 1, 1000),
		checkDuration("retry base", r.Base), checkDuration("retry cap", r.Cap),
		within("retry jitter", valueOf(r.Jitter), 0, 1),
		checkStatuses("retry on", r.On),
		checkDuration("retry max_age", r.MaxAge), checkDuration("retry not_found_for", r.NotFoundFor),
	)
}

func (b Breaker) check() error {
	return errors.Join(within("breaker threshold", b.Threshold, 1, 1000), checkDuration("breaker cooldown", b.Cooldown))
}

func (s Success) check() error {
	if _, err := regexp.Compile(s.Body); err != nil {
		return fmt.Errorf("success body: %w", err)
	}
	return checkStatuses("success status", s.Status)
}

func (h *Handler) keys() ([][]idempotency.Part, error) {
	var keys [][]idempotency.Part
	for _, line := range h.Key {
		if len(line) == 0 {
			return nil, errors.New("key: a list of parts is empty")
		}
		parts, err := idempotency.ParseParts(line...)
		if err != nil {
			return nil, fmt.Errorf("key: %w", err)
		}
		keys = append(keys, parts)
	}
	return keys, nil
}

func (h *Handler) scope() ([]idempotency.Part, error) {
	if slices.Equal(h.Scope, []string{"none"}) {
		return nil, nil
	}
	parts, err := idempotency.ParseParts(h.Scope...)
	if err != nil {
		return nil, fmt.Errorf("scope: %w", err)
	}
	return parts, nil
}

// configure lays checked options over the defaults of a gate and its route.
func (h *Handler) configure(g *intake.Gate) (err error) {
	if h.Provider != nil {
		p, err := h.Provider.build()
		if err != nil {
			return err
		}
		g.UseProvider(p)
	}
	if g.Allow, err = h.allowed(); err != nil {
		return err
	}
	if len(h.Key) > 0 {
		if g.Route.OnConflict == delivery.ConflictDuplicate {
			// The preset's trust was in its own key.
			g.Route.OnConflict = delivery.ConflictReview
		}
		if g.Keys.Keys, err = h.keys(); err != nil {
			return err
		}
	}
	if len(h.Scope) > 0 {
		if g.Keys.Scope, err = h.scope(); err != nil {
			return err
		}
	}
	if h.MissingKey != "" {
		g.RejectMissingKey = h.MissingKey == "reject"
	}
	if len(h.Methods) > 0 {
		g.Methods = strings.Fields(strings.ToUpper(strings.Join(h.Methods, " ")))
	}
	override(&g.AckStatus, h.AckStatus)

	r := g.Route
	for _, part := range g.Keys.Scope {
		if source, name, _ := strings.Cut(part.String(), ":"); source == "header" || source == "query" {
			r.SecretFields = append(r.SecretFields, name)
		}
	}
	override(&r.OnConflict, delivery.OnConflict(h.OnConflict))
	r.Spool, r.Limits.StartEvery = h.OnStoreError == "spool", h.Rate.spacing()
	r.RetrySafe, r.NoResume = h.RetrySafe, h.Resume == "off"
	override(&r.Window, time.Duration(h.Window))
	overridePointer(&r.Wait, (*time.Duration)(h.Wait))
	override(&r.Timeout, time.Duration(h.Timeout))
	override(&r.MaxBody, h.MaxBody)
	overridePointer(&r.MaxReply, h.MaxReply)
	override(&r.Limits.MaxPending, h.MaxPending)
	override(&r.Limits.MaxBytes, h.MaxPendingBytes)
	overridePointer(&r.Limits.History, h.History)
	override(&r.Limits.HistoryBytes, h.HistoryBytes)
	override(&r.Limits.Concurrency, h.Concurrency)
	overridePointer(&r.Limits.MaxDead, valueOf(h.DeadLetters).Max)
	override(&r.DeadAlertAt, valueOf(h.DeadLetters).AlertAt)
	valueOf(h.Retry).configure(r)
	valueOf(h.Breaker).configure(&r.Limits.Breaker)
	valueOf(h.Success).configure(&r.Classifier)
	return nil
}

func (r Retry) configure(route *delivery.Route) {
	p := &route.Policy
	override(&p.Attempts, r.Attempts)
	override(&p.Base, time.Duration(r.Base))
	// A base above the default cap would otherwise be cut down without a word.
	p.Cap = max(p.Cap, p.Base)
	override(&p.Cap, time.Duration(r.Cap))
	overridePointer(&p.Jitter, r.Jitter)
	override(&p.AtMostOnce, r.AtMostOnce)
	override(&p.MaxAge, time.Duration(r.MaxAge))
	override(&p.NotFoundFor, time.Duration(r.NotFoundFor))
	route.Classifier.RetryOn = r.On
}

func (b Breaker) configure(rules *retrypolicy.Breaker) {
	override(&rules.Threshold, b.Threshold)
	override(&rules.Cooldown, time.Duration(b.Cooldown))
	if b.Off {
		*rules = retrypolicy.Breaker{}
	}
}

func (s Success) configure(c *retrypolicy.Classifier) {
	c.SuccessStatus = s.Status
	if len(s.Header) > 0 {
		matcher := caddyhttp.ResponseMatcher{Headers: http.Header{}}
		for name, values := range s.Header {
			matcher.Headers[http.CanonicalHeaderKey(name)] = values
		}
		c.SuccessHeader = func(h http.Header) bool { return matcher.Match(0, h) }
	}
	if s.Body != "" {
		c.SuccessBody = regexp.MustCompile(s.Body)
	}
}
