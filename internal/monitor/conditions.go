package monitor

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
)

// Thresholds say when a route is unwell.
type Thresholds struct {
	// ErrorRate is a share of attempts, and Latency their 95th percentile.
	ErrorRate float64
	Latency   time.Duration
	// Refused is a share of senders' requests.
	Refused float64
	// BacklogAge is how long a due event may wait for its attempt.
	BacklogAge time.Duration
	// For is how long any condition holds before people are told.
	For time.Duration
}

// DefaultThresholds returns the settings of an absent alert_when.
func DefaultThresholds() Thresholds {
	return Thresholds{ErrorRate: 0.5, Refused: 0.5, Latency: 30 * time.Second, BacklogAge: 15 * time.Minute, For: 2 * time.Minute}
}

const (
	// recentMinutes is how much traffic a condition is judged by.
	recentMinutes = 5
	minAttempts   = 20
	minRefused    = 10
	// retellAfter is how long this process trusts that the store still has what it last said of a condition or a secret.
	retellAfter = time.Minute
)

// conditions is what this process knows of lasting conditions.
type conditions struct {
	mu     sync.Mutex
	states map[conditionName]*condition
}

type conditionName struct{ route, path, cause string }

type condition struct {
	since  time.Time
	active bool
	// told is when the outbox last heard of active.
	told time.Time
}

// observe notes whether a condition holds. Once that has lasted for the given time, it calls tell, which reports its success.
func (cs *conditions) observe(a alert.Alert, holds bool, lasting time.Duration, log *zap.Logger, tell func() bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	name := conditionName{a.Route, a.Path, a.Cause}
	if cs.states == nil {
		cs.states = map[conditionName]*condition{}
	}
	if cs.states[name] == nil {
		cs.states[name] = &condition{}
	}
	c := cs.states[name]
	if !holds {
		c.since = time.Time{}
	} else if c.since.IsZero() {
		c.since = time.Now()
	}
	// Saying nothing meanwhile keeps a restarted instance from announcing a false end.
	if holds && time.Since(c.since) < lasting {
		return
	}
	if c.active != holds {
		c.active, c.told = holds, time.Time{}
		fields := []zap.Field{zap.String("route", a.Route), zap.String("condition", a.Cause), zap.Bool("active", holds)}
		if a.Error != "" {
			fields = append(fields, zap.String("reason", a.Error))
		}
		log.Warn(a.Title, fields...)
	}
	if time.Since(c.told) >= retellAfter && tell() {
		c.told = time.Now()
	}
}

func (m *Monitor) fromMemory(a alert.Alert, holds bool) (tell func() bool) {
	return func() bool {
		m.Alerts.SetUnstoredCondition(a, holds)
		return true
	}
}

// checkStore alerts from memory, since the store may be unable to take an alert.
func (m *Monitor) checkStore(s survey) {
	check := func(holds bool, route, title string) {
		a := alert.Alert{Route: route, Cause: "store_unreachable", Title: title, Hint: "Deliveries wait, and new events are refused or spooled. Run: caddy hookguard doctor"}
		m.Memory.conditions.observe(a, holds, m.Thresholds.For, m.Client.Log, m.fromMemory(a, holds))
	}
	checkRoute := func(holds bool, name string) {
		check(holds, name, "Route "+name+": its part of the store can't be reached")
	}

	down := m.Client.TakeFailure()
	m.Memory.storeFailing.Store(down)
	m.checkFiles()
	check(down, "", "The store is failing")
	if len(s.routes) == 0 {
		return // one alert says it for all routes
	}
	for _, r := range s.routes {
		checkRoute(false, r.Name)
	}
	for _, name := range s.unreadable {
		checkRoute(true, name)
	}
}

const causeStuck = "stuck"

// finding is whether one condition holds on a route, and what its alert says.
type finding struct {
	routeFinding
	// path is "" unless it is about one.
	path string
}

type routeFinding struct {
	holds             bool
	cause, what, hint string
}

func (m *Monitor) checkRoutes(routes []RouteStats) {
	findings := make([][]finding, len(routes))
	var reads sync.WaitGroup
	for i, r := range routes {
		reads.Go(func() {
			m.Meter().shareMatches(m.Routes.OrDefault(r.Name))
			findings[i] = append(m.findings(r, m.Meter().recentTraffic(r.Name)), m.Meter().silences(m.Routes.OrDefault(r.Name))...)
		})
	}
	reads.Wait()

	// After one failure the rest of the round leaves the store's outbox alone, as each try could take seconds.
	outboxWorks, outbox := true, m.Alerts.Round()
	for i, r := range routes {
		for _, f := range findings[i] {
			a := alert.Alert{Route: r.Name, Path: f.path, Cause: f.cause, Title: "Route " + r.Name + ": " + f.what, Hint: f.hint, Link: m.ConsoleURL}
			lasting := m.Thresholds.For
			if f.cause == causeStuck || f.cause == causeSilent {
				lasting = 0 // it has lasted for stuck_after, or for the time of its expect
			}
			f.holds = f.holds && !m.Routes.OrDefault(r.Name).BestEffort
			m.Memory.conditions.observe(a, f.holds, lasting, m.Client.Log, func() bool {
				if !outboxWorks {
					m.Alerts.SetUnstoredCondition(a, f.holds)
					return false
				}
				outboxWorks = m.Client.Call(r.Name, func(ctx context.Context) error { return outbox.SetCondition(ctx, a, f.holds) }) == nil
				return outboxWorks
			})
		}
	}
}

func (m *Monitor) findings(r RouteStats, recent Traffic) (all []finding) {
	limits, busy, dead := m.Thresholds, recent.Attempts >= minAttempts, r.States[event.Dead]
	paths, difference := r.PathTotals(), m.instances.Difference(r.Name)
	refused, requests := recent.BadlySigned+recent.Oversized+recent.Full, recent.BadlySigned+recent.Oversized+recent.Requests
	for _, f := range []routeFinding{
		{r.BreakerOpen, "breaker_open", "the breaker is open",
			fmt.Sprintf("The upstream is down or overloaded. %d events are stored and waiting.", r.Undelivered()-r.States[event.Running])},
		{!r.BreakerOpen && paths.Open > 0, "path_breaker_open", "a path's breaker is open",
			fmt.Sprintf("A workflow hangs or is overloaded, and %d events wait for their paths. The route's other paths go on. To see which it is, run: caddy hookguard status", paths.Parked)},
		{dead > m.Routes.OrDefault(r.Name).DeadAlertAt, "dead_letters", "dead letters are past alert_at",
			fmt.Sprintf("There are %d. Replay or discard them, or the route will fill up.", dead)},
		{r.Stranded() > 0, "route_not_configured", "it has events, and is no longer configured",
			fmt.Sprintf("Configure it again, or discard its %d events.", r.Stranded())},
		{busy && float64(recent.Failures) >= limits.ErrorRate*float64(recent.Attempts), "error_rate", "too many attempts fail",
			fmt.Sprintf("%d of %d in the last %d minutes.", recent.Failures, recent.Attempts, recentMinutes)},
		{busy && recent.Slow*20 > recent.Attempts, "latency", "the upstream is slow",
			fmt.Sprintf("%d of %d attempts in the last %d minutes took over %s.", recent.Slow, recent.Attempts, recentMinutes, limits.Latency)},
		{refused >= minRefused && float64(refused) >= limits.Refused*float64(requests), "refused", "senders are refused",
			fmt.Sprintf("%d of %d requests in the last %d minutes: %s", refused, requests, recentMinutes, recent.adviceOnRefusals())},
		{difference != "", "instances_differ", "instances identify its events differently",
			redact.Cut(difference, 300) + ". A copy that reaches the other one runs again. Give all the same configuration."},
		{r.Configured && m.plan.Unplanned(r.Name, r.Stats) > limits.BacklogAge, "backlog_age", "the backlog is old",
			fmt.Sprintf("An event has waited %s for its attempt. Check for a pause, an open breaker or too low a concurrency or max_running.", r.OldestDue.Round(time.Second))},
		{r.Stuck != "", causeStuck, "a run is stuck",
			fmt.Sprintf("Event %s has been running for over %s. Check n8n and its workers. To end it, stop the execution that the event names.", r.Stuck, m.Routes.OrDefault(r.Name).StuckAfter)},
	} {
		all = append(all, finding{routeFinding: f})
	}
	return all
}

func (t Traffic) adviceOnRefusals() string {
	var advice []string
	for _, kind := range []struct {
		count int64
		says  string
	}{
		{t.BadlySigned, "for a wrong or stale signature. Check the secret, and the clock. A changed {file.*} needs caddy reload --force."},
		{t.Oversized, "for their size. Raise max_body."},
		{t.Full, "as the route is full. Clear its backlog and dead letters, or raise max_pending."},
	} {
		if kind.count > 0 {
			advice = append(advice, fmt.Sprint(kind.count, " ", kind.says))
		}
	}
	return strings.Join(advice, " ")
}
