package delivery

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Route returns a route's settings, or the defaults if it is not configured.
func (e *Engine) Route(name string) *Route {
	if r := e.Routes[name]; r != nil {
		return r
	}
	return NewRoute(name)
}

// RouteNames lists the routes that are configured or that the store knows.
func (e *Engine) RouteNames(ctx context.Context) ([]string, error) {
	return e.storedRoutesAnd(ctx, maps.Keys(e.Routes))
}

func (e *Engine) storedRoutesAnd(ctx context.Context, more iter.Seq[string]) ([]string, error) {
	names, err := e.store.Routes(ctx)
	names = slices.AppendSeq(names, more)
	slices.Sort(names)
	return slices.Compact(names), err
}

// RouteStats describes one route.
type RouteStats struct {
	Name       string
	Configured bool
	// Spooled counts the events in this instance's spool.
	Spooled int64
	store.Stats
}

// Stranded counts the events that wait on a route that is no longer configured.
func (r RouteStats) Stranded() int64 {
	if r.Configured {
		return 0
	}
	return r.Undelivered() + r.States[event.Dead]
}

func (e *Engine) allRouteStats(ctx context.Context) ([]RouteStats, error) {
	spooled := e.Spooled(ctx) // it names every configured route
	names, err := e.storedRoutesAnd(ctx, maps.Keys(spooled))
	if err != nil {
		return nil, err
	}
	routes := make([]RouteStats, len(names))
	for i, name := range names {
		stats, err := e.store.Stats(ctx, name)
		if err != nil {
			return nil, err
		}
		r := e.Routes[name]
		stats.Paused = stats.Paused || e.pausedInFormer(ctx, name)
		stats.BreakerOpen = stats.BreakerOpen && r != nil && r.Limits.Breaker.Threshold > 0
		routes[i] = RouteStats{Name: name, Configured: r != nil, Spooled: spooled[name], Stats: stats}
	}
	return routes, nil
}

// RouteStats describes the configured routes, and any other that has events left.
func (e *Engine) RouteStats(ctx context.Context) ([]RouteStats, error) {
	routes, err := e.allRouteStats(ctx)
	return slices.DeleteFunc(routes, func(r RouteStats) bool { return !r.Configured && r.Stranded()+r.Spooled == 0 }), err
}

// Traffic counts what happened on a route, over all instances.
type Traffic struct {
	Requests int64 `json:"requests,omitzero"`
	Attempts int64 `json:"attempts,omitzero"`
	// Failures are the attempts that did not deliver, and Slow those past Thresholds.Latency.
	Failures int64 `json:"failures,omitzero"`
	Slow     int64 `json:"slow,omitzero"`
}

// Plus returns the sum of two counts.
func (t Traffic) Plus(u Traffic) Traffic {
	return Traffic{t.Requests + u.Requests, t.Attempts + u.Attempts, t.Failures + u.Failures, t.Slow + u.Slow}
}

// TrafficMinutes is how far back traffic is kept.
const TrafficMinutes = 60

// tally is this process's traffic that the store has yet to hear of.
type tally struct {
	mu     sync.Mutex
	routes map[string]Traffic
}

func (t *tally) add(route string, traffic Traffic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routes == nil {
		t.routes = map[string]Traffic{}
	}
	t.routes[route] = t.routes[route].Plus(traffic)
}

func (t *tally) take() map[string]Traffic {
	t.mu.Lock()
	defer t.mu.Unlock()
	routes := t.routes
	t.routes = nil
	return routes
}

func trafficKey(route string) idempotency.Digest { return idempotency.Sum("traffic", route) }

func thisMinute() int64 { return time.Now().Unix() / 60 }

// storeTraffic drops the counts if it fails: they feed a chart and thresholds, which can spare a few.
func (e *Engine) storeTraffic(ctx context.Context) {
	for route, traffic := range e.hub.traffic.take() {
		_, _ = store.Update(ctx, e.store, trafficKey(route), TrafficMinutes*time.Minute, func(minutes *map[int64]Traffic) bool {
			now := thisMinute()
			if *minutes == nil {
				*minutes = map[int64]Traffic{}
			}
			maps.DeleteFunc(*minutes, func(minute int64, _ Traffic) bool { return minute <= now-TrafficMinutes })
			(*minutes)[now] = (*minutes)[now].Plus(traffic)
			return true
		})
	}
}

// Traffic returns a route's counts for each minute, up to and with the present one.
func (e *Engine) Traffic(ctx context.Context, route string) ([TrafficMinutes]Traffic, error) {
	var (
		series  [TrafficMinutes]Traffic
		minutes map[int64]Traffic
	)
	stored, err := e.store.Load(ctx, trafficKey(route))
	if stored != "" {
		err = json.Unmarshal([]byte(stored), &minutes)
	}
	first := thisMinute() - TrafficMinutes + 1
	for i := range series {
		series[i] = minutes[first+int64(i)]
	}
	return series, err
}
