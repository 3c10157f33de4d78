package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	causeSilent = "silent"
	// lastEventTTL is how long a silence is remembered, past the time of its expect.
	lastEventTTL = 400 * 24 * time.Hour
	// lastEventSample is how many of the newest events are read before a silence is believed.
	lastEventSample = 200
)

// watched is a route, or with a digest one of its paths.
type watched struct {
	route string
	path  idempotency.Digest
}

// arrival is what this process knows of the newest event.
type arrival struct {
	at     time.Time
	silent bool
}

type arrivals struct {
	mu    sync.Mutex
	known map[watched]arrival
}

func (as *arrivals) update(w watched, change func(*arrival)) arrival {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.known == nil {
		as.known = map[watched]arrival{}
	}
	a := as.known[w]
	change(&a)
	as.known[w] = a
	return a
}

func (as *arrivals) of(w watched) arrival { return as.update(w, func(*arrival) {}) }

func covers(e route.Expectation, ev *event.Event) bool {
	return e.Path.Name == "" || e.Path.Digest == ev.Path
}

// CountEvent implements delivery.Counter.
func (m Meter) CountEvent(ev *event.Event) {
	r := m.routes[ev.ID.Route()]
	if r == nil {
		return
	}
	for _, e := range r.Expect {
		if covers(e, ev) {
			m.memory.arrivals.update(watched{r.Name, e.Path.Digest}, func(a *arrival) { a.at = time.Now() })
		}
	}
}

// Silent describes each expect of a route that is not met.
func (m Meter) Silent(name string) (silences []string) {
	for _, e := range m.routes.OrDefault(name).Expect {
		if m.memory.arrivals.of(watched{name, e.Path.Digest}).silent {
			silences = append(silences, describeSilence(e))
		}
	}
	return silences
}

func describeSilence(e route.Expectation) string {
	period := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(e.Within.String())
	if e.Path.Name == "" {
		return "no event for " + period
	}
	return "no event on " + e.Path.Name + " for " + period
}

// silences leaves out what the store can't tell, since another instance may have had an event.
func (m Meter) silences(r *route.Route) (all []finding) {
	for _, e := range r.Expect {
		var last time.Time
		err := m.client.Call(r.Name, func(ctx context.Context) (err error) {
			last, err = m.lastEvent(ctx, r.Name, e)
			return err
		})
		if err != nil {
			return all
		}
		a := m.memory.arrivals.update(watched{r.Name, e.Path.Digest}, func(a *arrival) { a.silent = time.Since(last) >= e.Within })
		hint := fmt.Sprintf("None has come since %s. Check that the sender still has the webhook turned on, and its address and its secret.", last.UTC().Format(time.RFC3339))
		all = append(all, finding{routeFinding{a.silent, causeSilent, describeSilence(e), hint}, e.Path.Name})
	}
	return all
}

// lastEvent returns when any instance last had an event, or else when one was first expected.
func (m Meter) lastEvent(ctx context.Context, name string, e route.Expectation) (time.Time, error) {
	own := m.memory.arrivals.of(watched{name, e.Path.Digest})
	share := func(newest time.Time) (time.Time, error) {
		return store.Update(ctx, m.client, idempotency.Sum("last event", name, string(e.Path.Digest[:])), e.Within+lastEventTTL, func(last *time.Time) bool {
			news := last.IsZero() || newest.After(*last)
			if news {
				*last = cmp.Or(newest, time.Now())
			}
			return news
		})
	}
	last, err := share(own.at)
	if err != nil || own.silent || time.Since(last) < e.Within {
		return last, err
	}
	// An instance may have died before it told of its last events, or had no expect yet.
	newest, err := m.client.List(ctx, store.Query{Route: name, AnyOf: event.States, From: event.FirstSerial(time.Now().Add(-e.Within)), Limit: lastEventSample})
	for _, ev := range newest {
		if covers(e, ev) {
			return share(ev.ReceivedAt)
		}
	}
	return last, err
}
