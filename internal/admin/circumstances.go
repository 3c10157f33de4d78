package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/store"
)

// Circumstances are what the store's records say of a route, beside its figures.
type Circumstances struct {
	// Pauses has who paused the route or its paths, and until when.
	Pauses []PauseTerms `json:"pauses,omitzero"`
	// Draining is set from a resume that is watched until the backlog is gone. DrainRate is the route's share of that resume's rate.
	Draining  bool    `json:"draining,omitzero"`
	DrainRate float64 `json:"drain_rate,omitzero"`
	// Settled means that nothing is in flight or running, and that there is no backlog but that of a pause.
	Settled bool                `json:"settled"`
	Secrets []monitor.SecretUse `json:"secrets,omitzero"`
	// InstancesDiffer says how two instances differ in how they identify the route's events.
	InstancesDiffer string `json:"instances_differ,omitzero"`
}

// PauseTerms describe one pause.
type PauseTerms struct {
	Path  string    `json:"path,omitzero"`
	Who   string    `json:"who"`
	Note  string    `json:"note,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Describe says in words all but Settled and InstancesDiffer.
func (c Circumstances) Describe() (lines []string) {
	for _, p := range c.Pauses {
		line := "paused by " + p.Who
		if p.Path != "" {
			line = p.Path + " " + line
		}
		if !p.Until.IsZero() {
			line += fmt.Sprintf(" until %s, %s from now", p.Until.UTC().Format(time.DateTime+" UTC"), max(time.Until(p.Until), 0).Round(time.Second))
		}
		if p.Note != "" {
			line += ": " + p.Note
		}
		lines = append(lines, line)
	}
	if c.DrainRate > 0 {
		lines = append(lines, fmt.Sprintf("its backlog drains at %.3g attempts a second", c.DrainRate))
	}
	for _, secret := range c.Secrets {
		lines = append(lines, secret.Describe())
	}
	return lines
}

// Shared is the records that span routes. One that can't be read is left out.
type Shared struct {
	Instances monitor.Instances
	desk      *engine.Desk
	plan      pause.Plan
}

// ReadShared comes after the routes' figures have been read, and so has little time.
func ReadShared(ctx context.Context, e *engine.Desk) Shared {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	s := Shared{desk: e}
	if s.plan, _ = e.Pauses.Plan(ctx); e.Monitor.Roster != nil {
		s.Instances, _ = e.Monitor.Roster.List(ctx)
	}
	return s
}

// Of returns a route's circumstances.
func (s Shared) Of(ctx context.Context, r monitor.RouteStats) (c Circumstances) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	for _, p := range append([]store.PathStats{{Path: event.Path{}, Paused: r.Paused}}, r.Paths...) {
		if h, known := s.plan.HoldOf(r.Name, p.Path); known && p.Paused {
			c.Pauses = append(c.Pauses, PauseTerms{Path: p.Name, Who: h.Who, Note: h.Note, Until: h.Until})
		}
	}
	if _, c.Draining = s.plan.DrainOf(r.Name); r.Pace > 0 {
		c.DrainRate = 1 / r.Pace.Seconds()
	}
	quiet := r.States[event.Delivering]+r.Busy == 0
	// Between the end of a pause and the store's hearing of it, the route only looks paused.
	_, held := s.plan.HoldOf(r.Name, event.Path{})
	c.Settled = !r.Configured || quiet && (r.Paused && held || !c.Draining && (r.Paused || !r.HasBacklog()))
	c.Secrets, _ = s.desk.Monitor.Meter().Secrets(ctx, r.Name)
	c.InstancesDiffer = s.Instances.Difference(r.Name)
	return c
}
