package delivery

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
)

// Thresholds say when a route is unwell.
type Thresholds struct {
	// ErrorRate is a share of attempts, and Latency their 95th percentile.
	ErrorRate float64
	Latency   time.Duration
	// BacklogAge is how long a due event may wait for its attempt.
	BacklogAge time.Duration
	// For is how long any condition holds before people are told.
	For time.Duration
}

// DefaultThresholds returns the settings of an absent alert_when.
func DefaultThresholds() Thresholds {
	return Thresholds{ErrorRate: 0.5, Latency: 30 * time.Second, BacklogAge: 15 * time.Minute, For: 2 * time.Minute}
}

const (
	recentMinutes = 5
	minAttempts   = 20
	// reassertAfter is how long this process trusts that the store still has what it last said of a condition.
	reassertAfter = time.Minute
)

// conditions is what this process knows of lasting conditions. It outlives reloads.
type conditions struct {
	mu     sync.Mutex
	states map[[2]string]*condition
}

type condition struct {
	since  time.Time
	active bool
	// told is when the store last heard of active. Unreached is for the alert that can't be stored.
	told      time.Time
	unreached []alert.Channel
}

// observe runs tell with the condition locked, unless it has begun too recently to count.
func (e *Engine) observe(holds bool, a alert.Alert, tell func(*condition)) {
	all := &e.hub.conditions
	all.mu.Lock()
	defer all.mu.Unlock()
	name := [2]string{a.Route, a.Cause}
	if all.states == nil {
		all.states = map[[2]string]*condition{}
	}
	if all.states[name] == nil {
		all.states[name] = &condition{}
	}
	c := all.states[name]
	if !holds {
		c.since = time.Time{}
	} else if c.since.IsZero() {
		c.since = time.Now()
	}
	// Saying nothing meanwhile keeps a restarted instance from announcing a false end.
	if holds && time.Since(c.since) < e.Thresholds.For {
		return
	}
	if c.active != holds {
		c.active, c.told, c.unreached = holds, time.Time{}, e.Alerts.Channels
		e.Log.Warn(a.Title, zap.String("route", a.Route), zap.String("condition", a.Cause), zap.Bool("active", holds))
	}
	tell(c)
}

func (e *Engine) checkRoute(r RouteStats) {
	var recent Traffic
	series, err := call(e, r.Name, func(ctx context.Context) ([TrafficMinutes]Traffic, error) { return e.Traffic(ctx, r.Name) })
	if err != nil {
		return
	}
	for _, minute := range series[TrafficMinutes-recentMinutes:] {
		recent = recent.Plus(minute)
	}
	limits, busy := e.Thresholds, recent.Attempts >= minAttempts
	check := func(holds bool, cause, what, hint string) {
		a := alert.Alert{Route: r.Name, Cause: cause, Title: "Route " + r.Name + ": " + what, Hint: hint, Link: e.ConsoleURL}
		e.observe(holds, a, func(c *condition) {
			if time.Since(c.told) >= reassertAfter && e.setCondition(holds, a) {
				c.told = time.Now()
			}
		})
	}
	check(r.BreakerOpen, "breaker_open", "the breaker is open",
		fmt.Sprintf("The upstream is down or overloaded. %d events are stored and waiting.", r.Undelivered()))
	check(r.States[event.Dead] > e.Route(r.Name).DeadAlertAt, "dead_letters", "dead letters are past alert_at",
		fmt.Sprintf("There are %d. Replay or discard them, or the route will fill up.", r.States[event.Dead]))
	check(r.Stranded() > 0, "route_not_configured", "it has events, and is no longer configured",
		fmt.Sprintf("Configure it again, or discard its %d events.", r.Stranded()))
	check(busy && float64(recent.Failures) >= limits.ErrorRate*float64(recent.Attempts), "error_rate", "too many attempts fail",
		fmt.Sprintf("%d of %d in the last %d minutes.", recent.Failures, recent.Attempts, recentMinutes))
	check(busy && recent.Slow*20 > recent.Attempts, "latency", "the upstream is slow",
		fmt.Sprintf("%d of %d attempts in the last %d minutes took over %s.", recent.Slow, recent.Attempts, recentMinutes, limits.Latency))
	check(r.Configured && r.OldestDue > limits.BacklogAge, "backlog_age", "the backlog is old",
		fmt.Sprintf("An event has waited %s for its attempt. Check for a pause, an open breaker or too low a concurrency.", r.OldestDue.Round(time.Second)))
}

// StoreFailing reports whether a call to the store failed in the last few seconds. Reads may still work.
func (e *Engine) StoreFailing() bool { return e.storeFailing.Load() }

// checkStore tells each channel from memory, since no alert can be stored.
func (e *Engine) checkStore() {
	down := e.storeFailed.Swap(false)
	e.storeFailing.Store(down)
	a := alert.Alert{Cause: "store_unreachable", Title: "The store is failing", Condition: true, Resolved: !down}
	if down {
		a.Hint = "Deliveries wait, and new events are refused or spooled. Run: caddy hookguard doctor"
	}
	e.observe(down, a, func(c *condition) {
		if len(c.unreached) == 0 || time.Since(c.told) < reassertAfter {
			return
		}
		results := alert.SendNow(context.Background(), c.unreached, a)
		var unreached []alert.Channel
		for i, result := range results {
			if result.Error != "" {
				unreached = append(unreached, c.unreached[i])
				e.Log.Warn("sending an alert failed", zap.String("channel", result.Channel), zap.String("reason", result.Error))
			}
		}
		c.told, c.unreached = time.Now(), unreached
	})
}

// setCondition alerts when a lasting condition begins, and when it ends. It reports whether that was stored.
func (e *Engine) setCondition(active bool, a alert.Alert) bool {
	_, err := call(e, a.Route, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, e.outbox.SetCondition(ctx, a, active)
	})
	return err == nil
}
