package monitor

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// RouteStats describes one route.
type RouteStats struct {
	Name       string
	Configured bool
	// Spooled counts the events in this instance's spool.
	Spooled int64
	store.Stats
	// Stuck is an event whose run has been under way for longer than stuck_after, or "".
	Stuck event.ID
}

// Stranded counts the events that wait on a route that is no longer configured.
func (r RouteStats) Stranded() int64 {
	if r.Configured {
		return 0
	}
	return r.Undelivered() + r.States[event.Dead]
}

// LongestWait is the age of the oldest event that is neither finished nor dead.
func (r RouteStats) LongestWait() time.Duration {
	if r.Oldest == "" {
		return 0
	}
	return max(time.Since(event.JoinID(r.Name, r.Oldest).Time()), 0)
}

// RouteNames lists the routes that are configured or that the store knows.
func (m *Monitor) RouteNames(ctx context.Context) ([]string, error) {
	stored, err := store.Impatient{Store: m.Client}.Routes(ctx)
	return union(stored, maps.Keys(m.Routes)), err
}

func union(names []string, more iter.Seq[string]) []string {
	names = slices.AppendSeq(slices.Clone(names), more)
	slices.Sort(names)
	return slices.Compact(names)
}

// Spooled counts the events that wait in the spool, for each route that it knows or that is configured.
func (m *Monitor) Spooled(ctx context.Context) map[string]int64 {
	counts := map[string]int64{}
	for name := range m.Routes {
		counts[name] = 0
	}
	if m.Spool != nil {
		maps.Copy(counts, m.Spool.Counts(ctx))
	}
	maps.DeleteFunc(counts, func(name string, _ int64) bool { return !m.grant.Sees(name) })
	return counts
}

// survey is what the store said of each route. In a Cluster, some may fail while others don't.
type survey struct {
	routes     []RouteStats
	unreadable []string
}

// survey reads all routes at once, so that one that hangs uses up no other's time. It returns the first error too.
func (m *Monitor) survey(ctx context.Context, names []string, spooled map[string]int64) (s survey, err error) {
	all, errs := make([]RouteStats, len(names)), make([]error, len(names))
	var reads sync.WaitGroup
	for i, name := range names {
		reads.Go(func() {
			r := m.Routes[name]
			all[i] = RouteStats{Name: name, Configured: r != nil, Spooled: spooled[name]}
			all[i].Stats, errs[i] = m.Client.Stats(ctx, name)
			if r != nil && all[i].Busy > 0 && errs[i] == nil {
				all[i].Stuck, errs[i] = m.findStuck(ctx, r)
			}
			if r == nil || r.Limits.Breaker.Threshold == 0 {
				all[i].CloseBreakers()
			}
		})
	}
	reads.Wait()
	for i, name := range names {
		if errs[i] == nil {
			s.routes = append(s.routes, all[i])
		} else {
			s.unreadable, err = append(s.unreadable, name), cmp.Or(err, fmt.Errorf("route %s: %w", name, errs[i]))
		}
	}
	return s, err
}

// stuckSample bounds the events that are read for it. Only one that was replayed or has woken can be old enough and not stuck.
const stuckSample = 100

func (m *Monitor) findStuck(ctx context.Context, r *route.Route) (event.ID, error) {
	limit := time.Now().Add(-r.StuckAfter)
	old, err := m.Client.List(ctx, store.Query{Route: r.Name, State: event.Running, Busy: true, Before: event.FirstSerial(limit), Limit: stuckSample})
	for _, ev := range slices.Backward(old) {
		if ev.Busy() && ev.Progress.Run.BusySince.Before(limit) {
			return ev.ID, nil
		}
	}
	return "", err
}

// RouteStats describes the configured routes, and any other that has events left.
// With an error it still returns those that could be read.
func (m *Monitor) RouteStats(ctx context.Context) ([]RouteStats, error) {
	spooled := m.Spooled(ctx)
	// The list of routes is on one shard, which must not use up the time of those on the others.
	limited, cancel := context.WithTimeout(ctx, listTimeout(ctx))
	defer cancel()
	stored, listErr := m.Client.Routes(limited)
	s, err := m.survey(ctx, union(stored, maps.Keys(spooled)), spooled)
	return slices.DeleteFunc(s.routes, func(r RouteStats) bool { return !r.Configured && r.Stranded()+r.Spooled == 0 }), cmp.Or(listErr, err)
}

// listTimeout is most of the time that is left.
func listTimeout(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline) * 3 / 4
	}
	return store.Timeout
}

// Gauges returns the figures for one scrape of the metrics.
func (m *Monitor) Gauges() metrics.Reading {
	ctx, cancel := context.WithTimeout(context.Background(), store.Timeout)
	defer cancel()
	reading := metrics.Reading{Stats: map[string]store.Stats{}, Stuck: map[string]bool{}, Spooled: m.Spooled(ctx)}
	routes, err := m.RouteStats(ctx)
	reading.StoreUp = err == nil && !m.StoreFailing()
	for _, r := range routes {
		reading.Stats[r.Name], reading.Stuck[r.Name] = r.Stats, r.Stuck != ""
	}
	return reading
}
