package caddymodule

import (
	"errors"
	"net/url"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/engine"
)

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
