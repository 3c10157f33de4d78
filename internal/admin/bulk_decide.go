package admin

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
)

const errApproveAlone = operator.RefusedError("the event came with another event's key and a different body: compare the two, and approve it by itself")

func (w *bulkWork) decide(ctx context.Context, ev *event.Event) (one BulkResult, _ error) {
	// Force is only for those listed as delivered, not for one that somebody has replayed since.
	e, d, force := w.desk, w.decision, w.Force && ev.State == event.Delivered
	if err := e.Operator.Check(ctx, ev, d, force); err != nil {
		return one, err
	}
	isConflict := ev.Progress.ConflictsWith != ""
	switch {
	case d.Action == event.Approve && isConflict:
		return one, errApproveAlone
	case d.Action == event.Approve:
		conflicts, err := e.Operator.Conflicts(ctx, ev)
		if one.Contested = min(len(conflicts), 1); err != nil {
			return one, err
		}
	case d.Action == event.Replay:
		start := event.StartTop
		if !d.FromTop {
			start = e.Runs.Plan(e.Routes[ev.ID.Route()], ev).Starts
		}
		if one.Starts = map[event.Start]int{start: 1}; isConflict {
			one.Contested = 1
		}
	}
	if w.DryRun {
		one.Sample = []event.View{View(e, ev)}
		return one, nil
	}
	d.Version = ev.Version()
	decided, err := e.Operator.Decide(ctx, ev.ID, d, force)
	if decided.Repeated {
		err = operator.RefusedError("the event was " + d.Action.Done() + " meanwhile, by another request")
	}
	return one, err
}
