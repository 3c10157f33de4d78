package caddymodule

import (
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"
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
