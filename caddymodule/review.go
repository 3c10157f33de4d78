package caddymodule

import (
	"errors"
	"net/url"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/engine"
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

// Review sends reminders while dead letters or held events wait.
type Review struct {
	// Who reviews them, as the reminders should name them.
	Owner string `json:"owner,omitempty"`
	// The time between digests. Default: 24h.
	Every caddy.Duration `json:"every,omitempty"`
	// The age at which an event is escalated. Default: 72h.
	EscalateAfter caddy.Duration `json:"escalate_after,omitempty"`
	// Channels that get escalations only.
	Fallback []*AlertConfig `json:"fallback,omitempty"`
}

func (r Review) check() error {
	return errors.Join(checkDuration("every", r.Every), checkDuration("escalate_after", r.EscalateAfter), checkAlerts(r.Fallback))
}

func (r *Review) configure(c *engine.Config) (err error) {
	if r == nil {
		return nil
	}
	if len(c.Alerts.Channels) == 0 {
		return errors.New("review has nowhere to send its digest: add an alert line")
	}
	c.Reminders = &deadletter.Reminders{Owner: r.Owner, Every: 24 * time.Hour, EscalateAfter: 72 * time.Hour}
	override(&c.Reminders.Every, time.Duration(r.Every))
	override(&c.Reminders.EscalateAfter, time.Duration(r.EscalateAfter))
	c.Reminders.Fallback, err = buildChannels(r.Fallback)
	return err
}

func (p parser) reviewOptions(r *Review) map[string]option {
	return map[string]option{
		"owner":          p.text(&r.Owner),
		"every":          p.duration(&r.Every),
		"escalate_after": p.duration(&r.EscalateAfter),
		"fallback":       func() error { return parseAlert(p, &r.Fallback) },
	}
}

func checkConsoleURL(text string) error {
	if u, err := url.Parse(text); text != "" && !hasPlaceholder(text) &&
		(err != nil || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("console_url must be like https://hooks.example.com/console/")
	}
	return nil
}

// Approval picks the events that need a person's approval.
type Approval struct {
	// Request matchers. Default: every event.
	MatcherSetsRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`
	// On a branch: its copies go at once, even if their originals are held.
	Off bool `json:"off,omitempty"`
}

func (h *Handler) parseApproval(helper httpcaddyfile.Helper) (err error) {
	h.RequireApproval = new(Approval)
	if helper.NextArg() {
		if h.RequireApproval.Off = helper.Val() == "off"; h.RequireApproval.Off {
			return nil
		}
		helper.Prev()
	}
	h.RequireApproval.MatcherSetsRaw, err = parseMatcher(helper, "require_approval")
	return err
}
