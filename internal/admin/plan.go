package admin

import (
	"context"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/store"
)

// Plan says what a replay of the event would do, or returns nil if it can't be replayed.
func Plan(ctx context.Context, e *engine.Desk, ev *event.Event) *event.ReplayPlan {
	if e.Operator.Check(ctx, ev, event.Decision{Action: event.Replay}, true) != nil {
		return nil
	}
	plan := e.Runs.CheckPlan(ctx, e.Routes[ev.ID.Route()], ev)
	if ev.Progress.NeedsApproval {
		plan.Says += " It is then held, and goes only once it is approved."
	}
	return &plan
}

// checkStart refuses a replay that would repeat a whole workflow where its person may expect a resume.
func checkStart(ctx context.Context, e *engine.Desk, id event.ID, d event.Decision) error {
	ev, err := e.Store.Get(ctx, id)
	if !store.Answered(err) {
		return err
	}
	if err != nil || d.Version != "" && d.Version != ev.Version() {
		return nil // the operator knows what to say
	}
	if plan := Plan(ctx, e, ev); plan != nil && plan.NeedsFromTop {
		return operator.RefusedError(plan.Says + " If that is what you want, replay it with --from-top, or from_top in the API")
	}
	return nil
}
