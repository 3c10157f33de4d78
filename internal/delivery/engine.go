// Package delivery takes an event from its claim to its end: attempts, retries,
// triage and dead letters.
package delivery

import (
	"context"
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

// StoreTimeout bounds one call to the store, so that a sender hears of an
// outage within the three seconds that the strictest providers allow.
const StoreTimeout = 2400 * time.Millisecond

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
	// storeFailed is set by every call that the store doesn't answer.
	storeFailed atomic.Bool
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

// call makes one bounded call to the store and counts its failure. No caller's
// context reaches it, because a sender that hangs up must not cut a write short.
func call[T any](e *Engine, route string, do func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	result, err := do(ctx)
	if !store.Answered(err) {
		e.storeFailed.Store(true)
		e.Metrics.StoreErrors.WithLabelValues(route).Inc()
	}
	return result, err
}

// insist repeats a call until the store answers it. The first failure is
// logged and reported to stalled, which may be nil.
func insist[T any](e *Engine, id event.ID, stalled func(), do func(context.Context) (T, error)) (T, error) {
	for pause := time.Duration(0); ; pause = min(pause*2+50*time.Millisecond, time.Second) {
		time.Sleep(pause)
		result, err := call(e, id.Route(), do)
		if store.Answered(err) {
			return result, err
		}
		if pause == 0 {
			e.Log.Error("can't store an event's progress; trying until the store is back",
				zap.String("event_id", string(id)), zap.String("route", id.Route()), zap.Error(err))
			if stalled != nil {
				stalled()
			}
		}
	}
}

// next prepares the change that stores ev as it now is.
func next(r *Route, ev *event.Event, delay time.Duration) store.Change {
	c := store.Change{Event: ev, Expect: ev.Token, Delay: delay, Window: r.windowFor(ev)}
	ev.Token = event.NewToken()
	return c
}

// commit stores a worker's change however long that takes, since a result that
// is dropped means an attempt that is repeated.
func (e *Engine) commit(r *Route, c store.Change, stalled func()) (store.Applied, error) {
	applied, err := insist(e, c.Event.ID, stalled, func(ctx context.Context) (store.Applied, error) {
		return e.store.Apply(ctx, r.Limits, c)
	})
	if applied.Scheduled || c.Delay != store.Never {
		e.hub.wake(r.Name)
	}
	return applied, err
}

// keepLease renews an event's lease until the returned function is called.
func (e *Engine) keepLease(r *Route, ev *event.Event) (stop func()) {
	id, token, period := ev.ID, ev.Token, r.Limits.Lease/3
	done := make(chan struct{})
	// Most attempts end before the first renewal, and so never start this goroutine.
	first := time.AfterFunc(period, func() {
		for {
			_, err := call(e, r.Name, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, e.store.Renew(ctx, r.Limits, id, token)
			})
			pause := period
			if !store.Answered(err) {
				pause = min(period, time.Second)
			} else if err != nil {
				return
			}
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
		}
	})
	return func() {
		first.Stop()
		close(done)
	}
}

// about returns a log line's fields for an event.
func about(ev *event.Event, more ...zap.Field) []zap.Field {
	return append(more, zap.String("event_id", string(ev.ID)), zap.String("route", ev.ID.Route()), zap.String("key", ev.Key))
}
