package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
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
		verdict := triage.Assess(ctx, e.Judge, triage.Failure{Source: "doctor", Status: "529", Error: "Overloaded"})
		var err error
		if verdict.Invalid {
			// What follows the cause is about the sample.
			cause, _, _ := strings.Cut(verdict.Reason, ". So the rules judged")
			err = errors.New(cause)
		}
		c.add("triage", fmt.Sprintf("takes a 529 for %s, with confidence %g", verdict.Category, verdict.Confidence),
			"Check triage's URL, model, api_key and timeout. For Ollama, pull the model. Until then the built-in rules judge.", err)
	}
	switch {
	case len(e.Alerts.Channels) == 0:
		c.warn("alerts", "no channel is configured, so nobody hears of a dead letter", "Add an alert line to the global hookguard block.")
	case !options.Quiet:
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
	return c, nil
}

func sendTestAlert(ctx context.Context, c engine.Config) []alert.Result {
	channels := c.Alerts.Channels
	if c.Reminders != nil {
		channels = slices.Concat(channels, c.Reminders.Fallback)
	}
	return alert.SendNow(ctx, channels, alert.Alert{Cause: "test", Title: "This is a test alert", Hint: "Nothing has failed. This channel works.", Link: c.ConsoleURL})
}

const storeFix = "Check that it runs and has memory and disk to spare. For Redis, also that the URL's host and port lead to the master, " +
	"that the user's ACL covers the prefix, and that wait_replicas replicas are connected."

func (c *Checkup) checkFiles(files []store.Damage) {
	for _, file := range files {
		if file.Unusable != nil {
			c.add("file", "", "", file.Unusable)
		} else if summary := file.Summary(); summary != "" {
			c.warn("file", "when "+file.Path+" was opened: "+summary, "Check its disk, and: caddy hookguard events --cause corrupt")
		}
	}
}

func (c *Checkup) checkStore(ctx context.Context, e *engine.Desk) {
	var routes []monitor.RouteStats
	if !c.try(ctx, "store", "takes reads and writes", storeFix, func(ctx context.Context) error {
		token := event.NewToken()
		_, err := e.Store.Swap(ctx, store.Swap{Key: idempotency.Sum("doctor", token), New: token, TTL: time.Second, Claim: true})
		if err == nil {
			routes, err = e.Monitor.RouteStats(ctx)
		}
		return err
	}) {
		return
	}
	c.checkInstances(ctx, e)
	if e.Moving() {
		c.warn("move", "the file store is being moved into Redis", "Keep the file, and start no further instance, until the log says that it is done.")
	}
	risks, err := e.Monitor.Risks(ctx)
	if err != nil {
		c.warn("durability", "the store doesn't tell its settings: "+err.Error(), "Check appendonly and maxmemory-policy by hand.")
	} else if len(risks) == 0 {
		c.add("durability", "none of the settings that the store shows is a risk", "", nil)
	}
	for _, risk := range risks {
		c.warn("durability", risk.What, risk.Fix)
	}
	for _, r := range routes {
		switch name := "route " + r.Name; {
		case !r.Configured:
			c.warn(name, fmt.Sprintf("is not configured, and holds %d events", r.Stranded()+r.Spooled), "Configure it again, or discard them.")
		case r.Paused:
			c.warn(name, "is paused", "caddy hookguard resume "+r.Name)
		case r.BreakerOpen:
			c.warn(name, "has an open breaker", "It closes by itself once the upstream answers a probe.")
		case r.States[event.Dead] > 0:
			c.warn(name, fmt.Sprintf("has dead letters: %d", r.States[event.Dead]), "caddy hookguard events --state dead --route "+r.Name)
		}
		for _, p := range r.Paths {
			if p.Paused {
				c.warn("route "+r.Name, "its path "+p.Name+" is paused", "Resume it with --path.")
			} else if p.BreakerOpen && !r.BreakerOpen {
				c.warn("route "+r.Name, "its path "+p.Name+" has an open breaker", "It closes by itself once its workflow answers a probe.")
			}
		}
	}
}

// checkInstances holds this configuration against those that use its store.
func (c *Checkup) checkInstances(ctx context.Context, e *engine.Desk) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	instances, err := e.Monitor.Roster.List(ctx)
	if stored, _ := e.Store.Routes(ctx); err == nil && e.Rehearsal && len(instances)+len(stored) == 0 {
		c.warn("store", "is empty, so it has none of the events and keys of any Redis that is in use", "If one is, check the URL, its database and the prefix.")
	}
	for _, name := range e.Routes.Names() {
		own := e.Routes[name].Identity
		if i := slices.IndexFunc(instances, func(i monitor.Instance) bool { return i.Routes[name] != "" && i.Routes[name] != own }); e.Rehearsal && i >= 0 {
			here, there := monitor.Contrast(own, instances[i].Routes[name])
			c.warn("route "+name, fmt.Sprintf("has %s, and %s has %s", here, instances[i].Name(), there), "Unless that is meant, undo it: copies of earlier events may run again.")
		} else if difference := instances.Difference(name); difference != "" {
			c.add("route "+name, "", "Give all instances the same configuration, or copies run again.", errors.New(difference))
		}
	}
}

func (c *Checkup) checkUpstream(ctx context.Context, name string, dialer upstream.Dialer) {
	for _, address := range dialer.Addresses() {
		c.try(ctx, name, address+" takes connections", "Start it, or correct the address.", func(ctx context.Context) error {
			return dialer.Dial(ctx, address)
		})
	}
}
