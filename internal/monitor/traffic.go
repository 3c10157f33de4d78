package monitor

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// Traffic counts what happened on a route, over all instances.
type Traffic struct {
	Requests int64 `json:"requests,omitzero"`
	Attempts int64 `json:"attempts,omitzero"`
	// Failures are the attempts that did not deliver, and Slow those past Thresholds.Latency.
	Failures int64 `json:"failures,omitzero"`
	Slow     int64 `json:"slow,omitzero"`
	// These count each delivery.Ground. Only the last are among Requests.
	BadlySigned int64 `json:"badly_signed,omitzero"`
	Oversized   int64 `json:"oversized,omitzero"`
	Full        int64 `json:"full,omitzero"`
	Refusals
}

// Refusals counts the requests that senders got an error for, by their Hookguard-Status.
type Refusals struct {
	Refused      int64 `json:"refused,omitzero"`
	Unauthorized int64 `json:"unauthorized,omitzero"`
	Invalid      int64 `json:"invalid,omitzero"`
}

// Describe says in words what senders got.
func (r Refusals) Describe() (lines []string) {
	for _, kind := range []struct {
		count int64
		says  string
	}{
		{r.Refused, "refused, as the store was failing, large uploads had taken the room, or the route was full or lacked its secret"},
		{r.Unauthorized, "unauthorized, for their signature or their address"},
		{r.Invalid, "invalid, such as for their size, their method, their key or a broken upload"},
	} {
		if kind.count > 0 {
			lines = append(lines, fmt.Sprintf("Requests in the last %d minutes that were %s: %d", recentMinutes, kind.says, kind.count))
		}
	}
	return lines
}

func (t Traffic) combine(u Traffic, by func(a, b int64) int64) Traffic {
	return Traffic{
		by(t.Requests, u.Requests), by(t.Attempts, u.Attempts), by(t.Failures, u.Failures), by(t.Slow, u.Slow),
		by(t.BadlySigned, u.BadlySigned), by(t.Oversized, u.Oversized), by(t.Full, u.Full),
		Refusals{by(t.Refused, u.Refused), by(t.Unauthorized, u.Unauthorized), by(t.Invalid, u.Invalid)},
	}
}

// Plus returns the sum of two counts.
func (t Traffic) Plus(u Traffic) Traffic {
	return t.combine(u, func(a, b int64) int64 { return a + b })
}

// TrafficMinutes is how far back traffic is kept.
const TrafficMinutes = 60

// Series is a route's counts for each minute, up to and with the present one.
type Series [TrafficMinutes]Traffic

// Recent sums the last recentMinutes.
func (s *Series) Recent() (recent Traffic) {
	for _, minute := range s[TrafficMinutes-recentMinutes:] {
		recent = recent.Plus(minute)
	}
	return recent
}

// byMinute is a route's traffic as it is stored, by Unix minute.
type byMinute map[int64]Traffic

func thisMinute() int64 { return time.Now().Unix() / 60 }

func (m byMinute) plus(traffic Traffic) byMinute {
	now, sum := thisMinute(), byMinute{}
	maps.Copy(sum, m)
	maps.DeleteFunc(sum, func(minute int64, _ Traffic) bool { return minute <= now-TrafficMinutes })
	sum[now] = sum[now].Plus(traffic)
	return sum
}

func (m byMinute) series() (series Series) {
	first := thisMinute() - TrafficMinutes + 1
	for i := range series {
		series[i] = m[first+int64(i)]
	}
	return series
}

// tally is this process's own traffic.
type tally struct {
	mu sync.Mutex
	// unstored is what the store has yet to hear of.
	unstored map[string]Traffic
	// own stands in for the stored counts while those can't be read.
	own map[string]byMinute
}

func (t *tally) add(route string, traffic Traffic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unstored == nil {
		t.unstored, t.own = map[string]Traffic{}, map[string]byMinute{}
	}
	t.unstored[route] = t.unstored[route].Plus(traffic)
}

// take returns a route's new counts, and all that this process has counted.
func (t *tally) take(route string) (Traffic, byMinute) {
	t.mu.Lock()
	defer t.mu.Unlock()
	traffic, counted := t.unstored[route]
	if counted {
		t.own[route] = t.own[route].plus(traffic)
		delete(t.unstored, route)
	}
	return traffic, t.own[route]
}

// under raises stored counts to this process's own, which a failing store has missed.
func (t *tally) under(route string, stored Series) Series {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, own := range t.own[route].plus(t.unstored[route]).series() {
		stored[i] = stored[i].combine(own, func(a, b int64) int64 { return max(a, b) })
	}
	return stored
}

// Meter counts what arrives and what is attempted, and shares that between instances.
type Meter struct {
	client  *worker.Client
	routes  route.Table
	memory  *Memory
	latency time.Duration
}

// Meter returns the one that the monitor's conditions go by.
func (m *Monitor) Meter() Meter { return Meter{m.Client, m.Routes, m.Memory, m.Thresholds.Latency} }

// CountRefusal implements delivery.Counter.
func (m Meter) CountRefusal(route string, r delivery.Refusal) {
	var t Traffic
	switch r.Status {
	case http.StatusConflict: // a copy that came early
		return
	case http.StatusServiceUnavailable:
		t.Refused = 1
	case http.StatusUnauthorized, http.StatusForbidden:
		t.Unauthorized = 1
	default:
		t.Invalid = 1
	}
	switch r.Ground {
	case delivery.BadSignature:
		t.BadlySigned = 1
	case delivery.TooLarge:
		t.Oversized = 1
	case delivery.QueueFull:
		t.Full = 1
	}
	m.memory.traffic.add(route, t)
	m.CountTotals(route, report.Counts{Refused: 1})
}

// CountTotals implements delivery.Counter.
func (m Meter) CountTotals(route string, c report.Counts) { m.memory.Totals.Count(route, c) }

// CountRequest implements delivery.Counter.
func (m Meter) CountRequest(route string) { m.memory.traffic.add(route, Traffic{Requests: 1}) }

// CountAttempt implements delivery.Counter.
func (m Meter) CountAttempt(route string, delivered bool, took time.Duration) {
	traffic := Traffic{Attempts: 1}
	if !delivered {
		traffic.Failures = 1
	}
	if took > m.latency {
		traffic.Slow = 1
	}
	m.memory.traffic.add(route, traffic)
}

// Traffic returns a route's counts over all instances, or if the store fails those of this one.
func (m Meter) Traffic(ctx context.Context, route string) Series {
	stored, _ := m.addTraffic(ctx, route, Traffic{})
	return m.memory.traffic.under(route, stored)
}

// busyAt is how many requests and attempts in this minute and the last make a store busy.
const busyAt = 2000

// Busy reports whether the routes have much traffic, over all instances.
func (m Meter) Busy(ctx context.Context) bool {
	// Short, as it comes before other calls of a person who waits. This instance's own counts need none.
	ctx, cancel := context.WithTimeout(ctx, store.Timeout/8)
	defer cancel()
	var sum Traffic
	for name := range m.routes {
		series := m.Traffic(ctx, name)
		sum = sum.Plus(series[TrafficMinutes-1]).Plus(series[TrafficMinutes-2])
	}
	return sum.Requests+sum.Attempts >= busyAt
}

func (m Meter) addTraffic(ctx context.Context, route string, traffic Traffic) (Series, error) {
	minutes, err := store.Update(ctx, m.client, idempotency.Sum("traffic", route), TrafficMinutes*time.Minute, func(minutes *byMinute) bool {
		*minutes = minutes.plus(traffic)
		return traffic != Traffic{}
	})
	return minutes.series(), err
}

// recentTraffic stores a route's new counts, and returns those of the last minutes. If the store
// fails, the new counts are dropped: they feed a chart and thresholds, which can spare a few.
func (m Meter) recentTraffic(route string) Traffic {
	traffic, own := m.memory.traffic.take(route)
	var series Series
	err := m.client.Call(route, func(ctx context.Context) (err error) {
		series, err = m.addTraffic(ctx, route, traffic)
		return err
	})
	if err != nil {
		series = own.series()
	}
	return series.Recent()
}
