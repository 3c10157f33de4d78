package caddymodule

import (
	"errors"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/monitor"
)

// AlertWhen says when a route is unwell, over its last 5 minutes and at least 20 attempts.
type AlertWhen struct {
	// The share of attempts that fail. Default: 0.5.
	ErrorRate float64 `json:"error_rate,omitempty"`
	// The share of requests that are refused for a wrong signature, their size or a full queue, of at least 10. Default: 0.5.
	Refused float64 `json:"refused,omitempty"`
	// The 95th percentile of attempts. Default: 30s.
	Latency caddy.Duration `json:"latency,omitempty"`
	// How long a due event may wait for its attempt. Default: 15m.
	BacklogAge caddy.Duration `json:"backlog_age,omitempty"`
	// How long any condition holds before it alerts. Default: 2m.
	For *caddy.Duration `json:"for,omitempty"`
}

func (w AlertWhen) check() error {
	return errors.Join(within("error_rate", w.ErrorRate, 0, 1), within("refused", w.Refused, 0, 1), checkDuration("latency", w.Latency),
		checkDuration("backlog_age", w.BacklogAge), checkDuration("for", valueOf(w.For)))
}

func (w AlertWhen) thresholds() monitor.Thresholds {
	t := monitor.DefaultThresholds()
	override(&t.ErrorRate, w.ErrorRate)
	override(&t.Refused, w.Refused)
	override(&t.Latency, time.Duration(w.Latency))
	override(&t.BacklogAge, time.Duration(w.BacklogAge))
	overridePointer(&t.For, (*time.Duration)(w.For))
	return t
}

func (p parser) alertWhenOptions(w *AlertWhen) map[string]option {
	return map[string]option{
		"error_rate":  value(p, &w.ErrorRate, "a number above 0, up to 1", positive(asFraction)),
		"refused":     value(p, &w.Refused, "a number above 0, up to 1", positive(asFraction)),
		"latency":     p.duration(&w.Latency),
		"backlog_age": p.duration(&w.BacklogAge),
		"for":         optional(p, &w.For, "a duration such as 2m, or 0", asDuration),
	}
}
