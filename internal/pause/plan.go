// Package pause holds routes back and lets them go: for a time or until further notice, and afterwards at a rate that they share.
//
// The store enforces each pause and each route's pace. A Plan, which is one record, says what is to become of them.
package pause

import (
	"maps"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Plan is what all instances know of pauses and drains.
type Plan struct {
	Holds  []Hold  `json:"holds,omitzero"`
	Drains []Drain `json:"drains,omitzero"`
	// Ended says when each route's last timed pause, or drain at a rate, ended.
	Ended map[string]time.Time `json:"ended,omitzero"`
}

var planKey = idempotency.Sum("pauses")

const planTTL = 400 * 24 * time.Hour

// Hold is the pause of one command. No two have the same route with the same path.
type Hold struct {
	ID     string   `json:"id"`
	Routes []string `json:"routes"`
	// Path is zero for whole routes.
	Path  event.Path `json:"path,omitzero"`
	Who   string     `json:"who,omitzero"`
	Note  string     `json:"note,omitzero"`
	Since time.Time  `json:"since,omitzero"`
	// Until is zero for a pause until further notice. Rate is for the drain after it.
	Until time.Time `json:"until,omitzero"`
	Rate  float64   `json:"rate,omitzero"`
	// General marks a pause of all routes, which no one team can change.
	General bool `json:"general,omitzero"`
	// Lifting is set from when the pause is over until the store has heard of that, which any instance may see to.
	Lifting bool `json:"lifting,omitzero"`
}

func (h Hold) timed() bool { return !h.Until.IsZero() }

func (h Hold) expired() bool { return h.timed() && !h.Lifting && !time.Now().Before(h.Until) }

// Drain is the backlog of routes that were resumed together.
type Drain struct {
	ID string `json:"id"`
	// Routes are those that still have a backlog, of Count. They share Rate, in attempts a second, unless it is 0.
	Routes []string `json:"routes"`
	Count  int      `json:"count"`
	Rate   float64  `json:"rate,omitzero"`
	// Since is when they were resumed.
	Since time.Time `json:"since"`
}

// HoldOf returns the pause that a person has asked for, and that is not over.
func (p Plan) HoldOf(route string, path event.Path) (Hold, bool) {
	return find(p.Holds, func(h Hold) bool {
		return !h.Lifting && h.Path.Digest == path.Digest && slices.Contains(h.Routes, route)
	})
}

// DrainOf returns the drain that a route is in.
func (p Plan) DrainOf(route string) (Drain, bool) {
	return find(p.Drains, func(d Drain) bool { return slices.Contains(d.Routes, route) })
}

func find[T any](all []T, matches func(T) bool) (found T, _ bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return found, false
}

// paceOf returns a route's share of its drain's rate, as the store takes it.
func (p Plan) paceOf(route string) time.Duration {
	d, _ := p.DrainOf(route)
	if d.Rate == 0 {
		return 0
	}
	return time.Duration(float64(len(d.Routes)) / d.Rate * float64(time.Second)).Truncate(time.Microsecond)
}

// Unplanned returns how much of the wait of a route's longest due event no person has asked for.
func (p Plan) Unplanned(route string, s store.Stats) time.Duration {
	isTimed := func(path event.Path) bool {
		return slices.ContainsFunc(p.Holds, func(h Hold) bool {
			return h.timed() && h.Path.Digest == path.Digest && slices.Contains(h.Routes, route)
		})
	}
	waited := s.OldestUnpaused
	if slices.ContainsFunc(s.Paths, func(path store.PathStats) bool { return path.Paused && !isTimed(path.Path) }) {
		waited = s.OldestDue
	}
	if isTimed(event.Path{}) {
		return 0
	}
	if d, _ := p.DrainOf(route); d.Rate > 0 && waited >= time.Since(d.Since) {
		return 0
	}
	if ended, ok := p.Ended[route]; ok {
		return min(waited, time.Since(ended))
	}
	return waited
}

func without(names, gone []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(gone, name) })
}

func (p *Plan) hasHold(id string) bool {
	return slices.ContainsFunc(p.Holds, func(h Hold) bool { return h.ID == id })
}

// dropHolds takes routes out of the holds on a path.
func (p *Plan) dropHolds(routes []string, path event.Path) {
	for i, h := range p.Holds {
		if h.Path.Digest == path.Digest {
			p.Holds[i].Routes = without(h.Routes, routes)
		}
	}
	p.Holds = slices.DeleteFunc(p.Holds, func(h Hold) bool { return len(h.Routes) == 0 })
}

// dropDrains takes routes out of their drains. One that is left with none ends without a word.
func (p *Plan) dropDrains(routes []string) {
	var kept []Drain
	for _, d := range p.Drains {
		left := without(d.Routes, routes)
		if d.Count, d.Routes = d.Count-(len(d.Routes)-len(left)), left; len(left) > 0 {
			kept = append(kept, d)
		}
	}
	p.Drains = kept
}

func (p *Plan) hold(h Hold) {
	p.dropHolds(h.Routes, h.Path)
	if p.Holds = append(p.Holds, h); h.Path.Name == "" {
		p.dropDrains(h.Routes)
	}
}

// lift ends the holds on a path of some routes, and with watch begins their drain.
func (p *Plan) lift(h Hold, watch bool) {
	now := time.Now().UTC()
	for _, name := range h.Routes {
		earlier, _ := p.HoldOf(name, h.Path)
		if drain, _ := p.DrainOf(name); earlier.timed() || drain.Rate > 0 {
			p.noteEnd(name, now)
		}
	}
	h.Lifting = true
	p.hold(h)
	// A path with no rate of its own joins the drain that its route is in.
	routes := slices.DeleteFunc(slices.Clone(h.Routes), func(name string) bool {
		_, draining := p.DrainOf(name)
		return draining && h.Rate == 0
	})
	if watch && len(routes) > 0 {
		p.dropDrains(routes)
		p.Drains = append(p.Drains, Drain{ID: h.ID, Routes: routes, Count: len(routes), Rate: h.Rate, Since: now})
	}
}

func (p *Plan) noteEnd(route string, now time.Time) {
	if p.Ended == nil {
		p.Ended = map[string]time.Time{}
	}
	maps.DeleteFunc(p.Ended, func(_ string, at time.Time) bool { return now.Sub(at) > MaxFor })
	p.Ended[route] = now
}
