package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// RefusedError says why an action doesn't apply to an event as it now is.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Replay gives a dead event fresh attempts, and with force a delivered one.
func (e *Engine) Replay(ctx context.Context, id event.ID, force bool) (*event.Event, error) {
	return e.act(ctx, id, "replayed", func(r *Route, ev *event.Event) (store.Change, error) {
		switch {
		case e.Routes[r.Name] == nil:
			return store.Change{}, RefusedError("the event's route is not configured, so it has nowhere to go")
		case r.Reports && (e.N8n == nil || ev.Progress.Run.Root == "" || ev.State == event.Delivered):
			return store.Change{}, RefusedError("an error report is replayed by resuming its failed execution, which needs one, and the n8n option")
		case ev.State == event.Delivered && !force:
			return store.Change{}, RefusedError(`the event was delivered: to run it a second time, send {"force": true}`)
		case ev.State != event.Dead && ev.State != event.Delivered:
			return store.Change{}, RefusedError(fmt.Sprintf("the event is %s, and only a dead one can be replayed", ev.State))
		}
		if err := e.settleContest(ctx, ev); err != nil {
			return store.Change{}, err
		}
		p, now := &ev.Progress, time.Now().UTC()
		if ev.State == event.Delivered {
			p.StartOver(now)
		}
		ev.State, ev.Cause, ev.Tries = event.Pending, "", 0
		p.Round, p.RoundTries, p.ExtraRetries, p.Tried, p.Run.ByPerson = retrypolicy.Round{Since: now}, 0, 0, "", true
		c := next(r, ev, 0)
		c.Slot = store.ClaimSlot
		return c, nil
	})
}

// settleContest lets a conflict take the key it came with if that is now free,
// and refuses it if a copy of it has taken that key since.
func (e *Engine) settleContest(ctx context.Context, ev *event.Event) error {
	if len(ev.Progress.ContestedSlot) != len(ev.Slot) {
		return nil
	}
	contested := idempotency.Digest(ev.Progress.ContestedSlot)
	holder, err := e.store.Holder(ctx, ev.ID.Route(), contested)
	switch {
	case err != nil:
		return err
	case holder == nil:
		ev.Slot = contested
	case holder.Fingerprint == ev.Fingerprint && holder.Serial != ev.ID.Serial():
		return store.ErrSlotTaken
	}
	return nil
}

// Discard ends a dead or held event, or any event of a route that is no longer configured.
func (e *Engine) Discard(ctx context.Context, id event.ID) (*event.Event, error) {
	return e.act(ctx, id, "discarded", func(r *Route, ev *event.Event) (store.Change, error) {
		stranded := e.Routes[r.Name] == nil && !ev.State.Finished()
		if ev.State != event.Dead && ev.State != event.Held && !stranded {
			return store.Change{}, RefusedError(fmt.Sprintf("the event is %s, and only a dead or held one can be discarded", ev.State))
		}
		ev.State = event.Discarded
		return next(r, ev, store.Never), nil
	})
}

// act applies a person's change, and starts over if a worker got in between.
func (e *Engine) act(ctx context.Context, id event.ID, verb string, change func(*Route, *event.Event) (store.Change, error)) (*event.Event, error) {
	r := e.Route(id.Route())
	action := event.NewToken()
	for {
		ev, err := e.store.Get(ctx, id)
		// A client that loses a reply sends the change again, and may find its own work done.
		if err != nil || ev.Progress.LastAction == action {
			return ev, err
		}
		ev.Progress.LastAction = action
		c, err := change(r, ev)
		if err != nil {
			return nil, err
		}
		_, err = e.store.Apply(ctx, r.Limits, c)
		if errors.Is(err, store.ErrStale) {
			continue
		}
		if err != nil {
			return nil, err
		}
		e.hub.wake(r.Name)
		e.Log.Info(verb, about(ev, zap.String("state", string(ev.State)))...)
		return ev, nil
	}
}

// Route returns a route's settings, or the defaults if it is not configured.
func (e *Engine) Route(name string) *Route {
	if r := e.Routes[name]; r != nil {
		return r
	}
	return NewRoute(name)
}

// RouteNames lists the routes that are configured or that the store knows.
func (e *Engine) RouteNames(ctx context.Context) ([]string, error) {
	names, err := e.store.Routes(ctx)
	names = slices.AppendSeq(names, maps.Keys(e.Routes))
	slices.Sort(names)
	return slices.Compact(names), err
}

// RouteStats describes the configured routes, and any other that has events left.
func (e *Engine) RouteStats(ctx context.Context) ([]RouteStats, error) {
	names, err := e.RouteNames(ctx)
	if err != nil {
		return nil, err
	}
	var routes []RouteStats
	for _, name := range names {
		stats, err := e.store.Stats(ctx, name)
		if err != nil {
			return nil, err
		}
		r := e.Routes[name]
		stats.BreakerOpen = stats.BreakerOpen && r != nil && r.Limits.Breaker.Threshold > 0
		if r != nil || stats.Undelivered()+stats.States[event.Dead] > 0 {
			routes = append(routes, RouteStats{Name: name, Configured: r != nil, Stats: stats})
		}
	}
	return routes, nil
}
