package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/triage"
)

// Health is the result of one check.
type Health string

// The results of a check.
const (
	OK      Health = "ok"
	Warning Health = "warning"
	Failing Health = "failing"
)

// Check is one finding of the doctor.
type Check struct {
	Name   string `json:"name"`
	Health Health `json:"health"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitzero"`
}

// Checkup is the answer to POST /doctor.
type Checkup struct {
	Checks []Check `json:"checks"`
}

// CheckupOptions is its request.
type CheckupOptions struct {
	// Quiet sends no test message to the alert channels.
	Quiet bool `json:"quiet,omitzero"`
}

func (c *Checkup) warn(name, detail, fix string) {
	c.Checks = append(c.Checks, Check{name, Warning, detail, fix})
}

// try runs one check within a few seconds, and reports whether it passed.
func (c *Checkup) try(ctx context.Context, name, good, fix string, check func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*store.Timeout)
	defer cancel()
	err := check(ctx)
	c.add(name, good, fix, err)
	return err == nil
}

func (c *Checkup) add(name, good, fix string, err error) {
	check := Check{Name: name, Health: OK, Detail: good}
	if damage, ok := errors.AsType[*store.DamageError](err); ok {
		fix = damage.Fix()
	}
	if err != nil {
		check = Check{name, Failing, redact.Line(err.Error()), fix}
	}
	c.Checks = append(c.Checks, check)
}

// Rehearsal returns the doctor's endpoint for a configuration that isn't running.
func Rehearsal(places engine.Places, config engine.Config) http.Handler {
	return endpoint(config.Log, func(r *http.Request) (c Checkup, _ error) {
		e, done, err := engine.Rehearse(places, config)
		if err != nil {
			c.add("store", "", "Correct the store line, and run this as the user that Caddy runs as.", err)
			return c, nil
		}
		defer done()
		return api{&e.Desk}.doctor(r)
	})
}

func (a api) doctor(r *http.Request) (c Checkup, _ error) {
	options, err := decode[CheckupOptions](r)
	if err != nil {
		return c, err
	}
	ctx, e := r.Context(), a.desk
	c.checkFiles(e.Monitor.Damage())
	c.checkStore(ctx, e)
	for _, name := range e.Routes.Names() {
		if dialer, ok := e.Routes[name].Upstream.(upstream.Dialer); ok && !e.Routes[name].BestEffort {
			c.checkUpstream(ctx, "upstream of "+name, dialer)
		}
	}
	for _, name := range e.Routes.Names() {
		for _, n := range e.Notices.Of(name) {
			c.warn("route "+name, n.What, n.Fix)
		}
	}
	for _, gap := range e.Gaps() {
		c.warn("routes", gap.What, gap.Fix)
	}
	c.checkN8n(ctx, e)
	if e.Judge != nil {
		c.checkTriage(ctx, e.Judge)
	}
	c.checkAlerts(ctx, e, options.Quiet)
	return c, nil
}

func (c *Checkup) checkTriage(ctx context.Context, judge triage.Judge) {
	verdict := triage.Assess(ctx, judge, triage.Failure{Source: "doctor", Status: "529", Error: "Overloaded"})
	var err error
	if verdict.Invalid {
		// What follows the cause is about the sample.
		cause, _, _ := strings.Cut(verdict.Reason, ". So the rules judged")
		err = errors.New(cause)
	}
	c.add("triage", fmt.Sprintf("takes a 529 for %s, with confidence %g", verdict.Category, verdict.Confidence),
		"Check triage's URL, model, api_key and timeout. For Ollama, pull the model. Until then the built-in rules judge.", err)
}

func (c *Checkup) checkAlerts(ctx context.Context, e *engine.Desk, quiet bool) {
	switch {
	case len(e.Alerts.Channels) == 0:
		c.warn("alerts", "no channel is configured, so nobody hears of a dead letter", "Add an alert line to the global hookguard block.")
	case !quiet:
		for _, result := range sendTestAlert(ctx, e.Config) {
			var err error
			if result.Error != "" {
				err = errors.New(result.Error)
			}
			c.add("alert "+result.Channel, "took a test message", "Check this channel's URL and credentials, and Telegram's chat and thread.", err)
		}
	}
	for i, name := range alert.Names(e.Alerts.Channels) {
		if notice := e.Alerts.Channels[i].Notice(); notice != "" {
			c.warn("alert "+name, notice, "Change the channel's block, and reload.")
		}
	}
}

func sendTestAlert(ctx context.Context, c engine.Config) []alert.Result {
	channels := c.Alerts.Channels
	if c.Reminders != nil {
		channels = slices.Concat(channels, c.Reminders.Fallback)
	}
	return alert.SendNow(ctx, channels, alert.Alert{Cause: "test", Title: "This is a test alert", Hint: "Nothing has failed. This channel works.", Link: c.ConsoleURL})
}

func (c *Checkup) checkUpstream(ctx context.Context, name string, dialer upstream.Dialer) {
	for _, address := range dialer.Addresses() {
		c.try(ctx, name, address+" takes connections", "Start it, or correct the address.", func(ctx context.Context) error {
			return dialer.Dial(ctx, address)
		})
	}
}
