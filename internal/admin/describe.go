package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Describe returns an event's view, with what takes further reads to tell. What can't be read is left out.
func Describe(ctx context.Context, e *engine.Desk, ev *event.Event) event.View {
	v := View(e, ev)
	v.Replay = Plan(ctx, e, ev)
	ctx, cancel := context.WithTimeout(ctx, store.TimeoutFor(ev.Size))
	defer cancel()
	describeKey(ctx, e, ev, &v)
	describeConflicts(ctx, e, ev, &v)
	var stats store.Stats
	if !ev.State.Finished() && ev.State != event.Delivering && ev.State != event.Running {
		stats, _ = e.Store.Stats(ctx, ev.ID.Route())
	}
	switch {
	case v.Erased:
		v.Why = "Its content has been erased."
	case v.BodyGone:
		v.Why = "It has left the history, so its body is gone. Its key is kept until its window has passed."
	case ev.State == event.Gathered && v.Batch != "":
		describeMember(ctx, e, &v)
	case ev.State == event.Dead && ev.Cause == event.CauseConflict:
		v.Why = ev.Progress.Advice
	case v.HoldsGroup:
		v.Why = "The later events of its group wait until it is replayed or discarded."
	case ev.State == event.Pending && ev.Waits == event.Behind:
		describeLine(ctx, e, stats, ev, &v)
	case ev.State == event.Pending:
		v.Why = whyNotStarted(e, stats, ev)
	}
	v.Why = strings.TrimSpace(v.Why + " " + describePause(stats, ev))
	return v
}

// describeKey shows the reply that the event's key keeps, or that a copy has that key now.
func describeKey(ctx context.Context, e *engine.Desk, ev *event.Event, v *event.View) {
	switch holder, _ := e.Store.Holder(ctx, v.Route, ev.KeyHash); {
	case holder == nil || holder.Damaged:
	case holder.Serial != ev.ID.Serial() && ev.State == event.Dead:
		v.Warning = fmt.Sprintf("A copy has come since, as %s, and has its key. So this one can only be discarded.", event.JoinID(v.Route, holder.Serial))
	case holder.Serial == ev.ID.Serial() && holder.Reply != nil && !v.Erased:
		v.Reply = holder.Reply.View(e.Routes.OrDefault(v.Route).Revealed)
	}
}

const maxConflictsShown = 20

func describeConflicts(ctx context.Context, e *engine.Desk, ev *event.Event, v *event.View) {
	conflicts, _ := e.Operator.Conflicts(ctx, ev)
	for _, conflict := range conflicts[:min(len(conflicts), maxConflictsShown)] {
		v.Conflicts = append(v.Conflicts, conflict.ID)
	}
	if v.Comparison == nil {
		v.Comparison, _ = deadletter.Compare(ctx, e.Store, ev)
	}
	if undecided := ev.State == event.Dead || ev.State == event.Held; !undecided || len(conflicts) == 0 && v.ConflictsWith == "" {
		return
	}
	if contested, isConflict := ev.Contested(); isConflict && v.ConflictsWith != "" {
		if first, _ := e.Store.Holder(ctx, v.Route, contested); first != nil && first.Accepted() {
			v.Warning = cmp.Or(v.Warning, "An event with this key and a different body has run already. Compare the two first: if you let this one go, it runs too.")
		} else if first, _ := store.GetOrRecall(ctx, e.Store, v.ConflictsWith, ev.Key); first != nil && first.State == event.Discarded {
			v.Warning = cmp.Or(v.Warning, "The event that came first with this key, and a different body, has been discarded or erased.")
		}
	}
	v.Warning = cmp.Or(v.Warning, "Another event has this key and a different body. Compare the two first: if you let both go, both run.")
}

func pathStats(stats store.Stats, ev *event.Event) (path store.PathStats) {
	if i := slices.IndexFunc(stats.Paths, func(p store.PathStats) bool { return p.Digest == ev.Path }); i >= 0 {
		path = stats.Paths[i]
	}
	return path
}

func describePause(stats store.Stats, ev *event.Event) string {
	switch {
	case stats.Paused:
		return "Its route is paused."
	case pathStats(stats, ev).Paused:
		return "Its path is paused."
	}
	return ""
}

// describeMember shows a member as dead while its batch is.
func describeMember(ctx context.Context, e *engine.Desk, v *event.View) {
	batch, err := e.Store.Get(ctx, v.Batch)
	if err != nil {
		return
	}
	v.Why = fmt.Sprintf("It goes with its batch, which is %s.", batch.State)
	if batch.State == event.Dead {
		v.State, v.Cause, v.Why = batch.State, batch.Cause, "Its batch is a dead letter. Replay or discard that."
	}
}

func describeLine(ctx context.Context, e *engine.Desk, stats store.Stats, ev *event.Event, v *event.View) {
	front, _ := e.Store.List(ctx, store.Query{Route: v.Route, Group: ev.Group, Limit: 1})
	if len(front) == 0 || front[0].ID == ev.ID {
		return
	}
	first := front[0]
	switch v.Behind = first.ID; {
	case first.Gathers && first.State == event.Pending:
		v.Why = whyNotStarted(e, stats, first)
	case first.State == event.Dead:
		v.Why = "The first event of its group is a dead letter, which must be replayed or discarded."
	case first.State == event.Held:
		v.Why = "The first event of its group waits for approval."
	case len(first.Progress.Links.Members) > 0:
		v.Why = fmt.Sprintf("The batch before it is %s.", first.State)
	default:
		v.Why = fmt.Sprintf("The first event of its group is %s.", first.State)
	}
}

func whyNotStarted(e *engine.Desk, stats store.Stats, ev *event.Event) string {
	path := pathStats(stats, ev)
	switch {
	case e.Routes[ev.ID.Route()] == nil:
		return "Its route is not configured."
	case stats.Paused || path.Paused:
		return "" // describePause says it
	case stats.BreakerOpen:
		return "Its route's breaker is open."
	case path.BreakerOpen:
		return "Its path's breaker is open."
	case ev.Waits == event.Parked:
		return "Its path is using its whole share of the route's concurrency or max_running."
	case time.Since(ev.Due) > time.Second:
		return "It is due, and waits for the route's concurrency, max_running or rate."
	case ev.Gathers:
		return fmt.Sprintf("Its batch takes in more events, and goes in %s unless one comes.", max(time.Until(ev.Due), 0).Round(time.Second))
	}
	return ""
}
