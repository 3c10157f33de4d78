// Package delivery takes an event from its claim to its end: attempts, retries,
// triage and dead letters.
package delivery

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/triage"
)

// Config is one configuration's settings.
type Config struct {
	Routes map[string]*Route
	// Judge may be nil.
	Judge triage.Judge
	Gate  triage.Gate
	// N8n may be nil. SafeWorkflows holds the ids of the retry-safe ones.
	N8n           *n8n.Client
	SafeWorkflows map[string]bool
	Alerts        alert.Config
	Thresholds    Thresholds
	// Spool may be nil. Former, if set, has a store.Source to be moved into the hub's store.Target.
	Spool  store.Store
	Former *Hub
	// Reminders may be nil.
	Reminders *Reminders
	// ConsoleURL is where alerts link to, or "".
	ConsoleURL string
	Log        *zap.Logger
	Metrics    *metrics.Set
}

// Engine runs one configuration. During a reload two engines share a hub, as
// two instances share a Redis.
type Engine struct {
	Config
	hub              *Hub
	store            store.Store
	outbox, fallback *alert.Outbox

	mu      sync.Mutex
	stopped chan struct{}
	work    sync.WaitGroup

	followUps atomic.Int32
	moved     atomic.Bool
	left      sync.Once
	// pausesCarried holds the routes whose pause, if they had one in the former store, is in this one.
	pausesCarried sync.Map
	// storeFailed is set by every call that the store doesn't answer. storeFailing is what the last check made of it.
	storeFailed, storeFailing atomic.Bool
}

// New returns an engine that accepts events at once, and retries them after Start.
func New(hub *Hub, c Config) *Engine {
	fallback := alert.Config{Name: "fallback", Interval: c.Alerts.Interval, Log: c.Log}
	fallback.Observe = func(channel string, err error) { c.Metrics.ObserveAlert("fallback-"+channel, err) }
	if c.Reminders != nil {
		fallback.Channels = c.Reminders.Fallback
	}
	c.Alerts.Observe = c.Metrics.ObserveAlert
	hub.engines.Add(1)
	if c.Former != nil {
		// From here on the former store takes no event, so no key can be claimed in both.
		c.Former.claims.Lock()
		c.Former.successors.Add(1)
		c.Former.claims.Unlock()
	}
	return &Engine{
		Config: c, hub: hub, store: hub.store, stopped: make(chan struct{}),
		outbox: alert.NewOutbox(hub.store, c.Alerts), fallback: alert.NewOutbox(hub.store, fallback),
	}
}

// Store returns the engine's store.
func (e *Engine) Store() store.Store { return e.store }

// Start begins to work through every route's schedule.
func (e *Engine) Start() {
	for _, r := range e.Routes {
		e.Metrics.AddRoute(r.Name)
		e.spawn((&dispatcher{Engine: e, route: r, queue: e.hub.queue(r.Name)}).run)
	}
	for _, channel := range alert.Names(e.Alerts.Channels) {
		e.Metrics.AddChannel(channel)
	}
	if e.Spool != nil {
		e.spawn(e.drainSpool)
	}
	if e.Former != nil {
		e.spawn(e.move)
	}
	e.spawn(e.watch)
	e.spawn(func() { e.fallback.Run(e.stopped) })
	e.spawn(func() { e.outbox.Run(e.stopped) })
}

// Stop ends the taking of new work. Events are still accepted and stored.
func (e *Engine) Stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.isStopped() {
		close(e.stopped)
	}
}

// Wait returns once the work of a stopped engine is done and stored.
func (e *Engine) Wait() {
	e.work.Wait()
	e.left.Do(func() {
		e.hub.engines.Add(-1)
		if e.Former != nil {
			e.Former.successors.Add(-1)
		}
	})
}

// Drain is Wait with a limit: the longest timeout of a route, counted from
// since, and time to store the result. It reports whether all was done.
func (e *Engine) Drain(since time.Time) bool {
	var longest time.Duration
	for _, r := range e.Routes {
		longest = max(longest, r.Timeout)
	}
	done := make(chan struct{})
	go func() {
		e.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(max(time.Until(since.Add(longest)), 0) + 2*StoreTimeout):
		return false
	}
}

func (e *Engine) isStopped() bool {
	select {
	case <-e.stopped:
		return true
	default:
		return false
	}
}

// reserve counts one piece of work that Wait must see done, unless the engine has stopped.
func (e *Engine) reserve() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.isStopped() {
		return false
	}
	e.work.Add(1)
	return true
}

func (e *Engine) spawn(work func()) {
	if e.reserve() {
		go func() {
			defer e.work.Done()
			work()
		}()
	}
}

// sleep reports false if the engine stopped first.
func (e *Engine) sleep(d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-e.stopped:
	case <-timer.C:
	case <-wake:
	}
	return !e.isStopped()
}

// about returns a log line's fields for an event.
func about(ev *event.Event, more ...zap.Field) []zap.Field {
	return append(more, zap.String("event_id", string(ev.ID)), zap.String("route", ev.ID.Route()), zap.String("key", ev.Key))
}
