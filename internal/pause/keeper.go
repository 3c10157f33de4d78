package pause

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Keeper sees a plan through. Every instance has one, and all that it does may be done twice.
type Keeper struct {
	Switch
	Alerts *alert.Alerter
	// ConsoleURL is where its message links to, or "".
	ConsoleURL string
}

// timer is who ends a timed pause.
const timer = "timer"

// Advance ends the pauses whose time is up and the drains that are done, and shares out each rate anew.
// It takes the figures of the routes, which must be older than this call: the plan then has every pace that they show.
func (k Keeper) Advance(ctx context.Context, stats map[string]store.Stats) (Plan, error) {
	p, err := k.Plan(ctx)
	if err != nil {
		return p, err
	}
	for _, d := range p.Drains {
		if p, err = k.shrink(ctx, p, d, stats); err != nil {
			return p, err
		}
	}
	for name, s := range stats {
		if pace := p.paceOf(name); pace != s.Pace {
			if err := k.Client.SetPace(ctx, name, pace); err != nil {
				return p, err
			}
			k.Client.Wake(name)
		}
	}
	if err := k.reassert(ctx, p, stats); err != nil {
		return p, err
	}
	return k.endHolds(ctx, p)
}

// youngHold is how long a pause is guarded against the late end of an earlier one. Not for good, since earlier releases resume without the plan.
const youngHold = 5 * time.Minute

// reassert puts back a pause that an instance has undone, and has died before it saw that.
func (k Keeper) reassert(ctx context.Context, p Plan, stats map[string]store.Stats) error {
	for _, h := range p.Holds {
		for _, name := range h.Routes {
			s, known := stats[name]
			paused := s.Paused
			if h.Path.Name != "" {
				paused = slices.ContainsFunc(s.Paths, func(path store.PathStats) bool { return path.Paused && path.Digest == h.Path.Digest })
			}
			if !known || paused || h.Lifting || h.expired() || time.Since(h.Since) > youngHold {
				continue
			}
			if err := k.tell(ctx, name, h.Path, true); !store.Answered(err) {
				return err
			}
		}
	}
	return nil
}

func (k Keeper) endHolds(ctx context.Context, p Plan) (_ Plan, err error) {
	if slices.ContainsFunc(p.Holds, Hold.expired) {
		p, err = k.update(ctx, func(p *Plan) (changed bool) {
			for _, h := range slices.Clone(p.Holds) {
				if h.expired() {
					p.lift(h, true)
					changed = true
				}
			}
			return changed
		})
	}
	for _, h := range p.Holds {
		if !h.Lifting {
			continue
		}
		for _, name := range h.Routes {
			if err == nil && h.timed() {
				err = k.record(ctx, name, h, event.Decision{Action: event.Resume, Who: timer, At: h.Until})
			}
		}
		if err == nil {
			err = k.release(ctx, p, h)
		}
	}
	return p, err
}

// shrink takes the routes out of a drain whose backlog is gone. After the last, it says so.
func (k Keeper) shrink(ctx context.Context, p Plan, d Drain, stats map[string]store.Stats) (Plan, error) {
	var done []string
	for _, name := range d.Routes {
		s, known := stats[name]
		if !known || s.Paused && p.hasHold(d.ID) {
			continue
		}
		gone, err := k.backlogGone(ctx, name, s, d.Since)
		if err != nil {
			return p, err
		}
		if gone {
			done = append(done, name)
		}
	}
	if len(done) == 0 {
		return p, nil
	}
	// Before the plan forgets it, so that a crash loses no message.
	if len(done) == len(d.Routes) {
		if err := k.announce(ctx, d); err != nil {
			return p, err
		}
	}
	return k.update(ctx, func(p *Plan) bool {
		i := slices.IndexFunc(p.Drains, func(now Drain) bool { return now.ID == d.ID && slices.Equal(now.Routes, d.Routes) })
		if i < 0 {
			return false
		}
		if p.Drains[i].Routes = without(d.Routes, done); len(done) == len(d.Routes) {
			p.Drains = slices.Delete(p.Drains, i, i+1)
		}
		return true
	})
}

// backlogGone also holds for a route that always has some event under way, once none is late and none is left from before.
func (k Keeper) backlogGone(ctx context.Context, route string, s store.Stats, resumed time.Time) (bool, error) {
	if s.OldestUnpaused > 0 {
		return false, nil
	}
	if !s.HasBacklog() {
		// The figures may be from just before the resume.
		now, err := k.Client.Stats(ctx, route)
		return !now.HasBacklog(), err
	}
	left, err := k.Client.List(ctx, store.Query{
		Route: route, AnyOf: []event.State{event.Pending, event.Delivering, event.Triaging}, Before: event.FirstSerial(resumed.Add(time.Millisecond)), Limit: 1,
	})
	return len(left) == 0, err
}

func (k Keeper) announce(ctx context.Context, d Drain) error {
	a := alert.Alert{
		Cause: "drained", Title: fmt.Sprintf("The backlog is gone on all %d routes that were resumed together", d.Count), Link: k.ConsoleURL,
		Hint: fmt.Sprintf("That took %s. For runs that go on, and any dead letters, run: caddy hookguard status", time.Since(d.Since).Round(time.Second)),
	}
	if d.Count == 1 && len(d.Routes) == 1 {
		a.Route, a.Title = d.Routes[0], "Route "+d.Routes[0]+": the backlog is gone"
	}
	k.Client.Log.Info(a.Title, zap.Duration("took", time.Since(d.Since)))
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return k.Alerts.Add(ctx, "drained/"+d.ID, a)
}
