package delivery

import (
	"context"
	"errors"
	"fmt"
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

// Permit returns a RefusedError if the action doesn't apply. Force lets a delivered event be replayed,
// and a half-moved one be decided.
func (e *Engine) Permit(ev *event.Event, action event.Action, force bool) error {
	r := e.Routes[ev.ID.Route()]
	only := func(what string) error {
		return RefusedError(fmt.Sprintf("the event is %s, and only %s", ev.State, what))
	}
	switch {
	case ev.Token == movingToken && !force:
		return RefusedError("the event is half moved from the file store: let the move finish, or if the file is gone use force")
	case action == event.Discard:
		if stranded := r == nil && !ev.State.Finished(); ev.State != event.Dead && ev.State != event.Held && !stranded {
			return only("a dead or held one can be discarded")
		}
	case r == nil:
		return RefusedError("the event's route is not configured, so it has nowhere to go")
	case action == event.Approve:
		if ev.State != event.Held {
			return only("a held one can be approved")
		}
	case ev.State != event.Dead && ev.State != event.Delivered:
		return only("a dead one can be replayed")
	case r.Reports && (e.N8n == nil || ev.Progress.Run.Root == "" || ev.State == event.Delivered):
		return RefusedError("an error report is replayed by resuming its failed execution, which needs one, and the n8n option")
	case ev.State == event.Delivered && !force:
		return RefusedError("the event was delivered: running it a second time takes force")
	}
	return nil
}

// Decide applies a person's decision and records it, in one step. It starts over if a worker got in between.
func (e *Engine) Decide(ctx context.Context, id event.ID, d event.Decision, force bool) (*event.Event, error) {
	r, action := e.Route(id.Route()), event.NewToken()
	d.At = time.Now().UTC()
	for {
		ev, err := e.store.Get(ctx, id)
		// A client that loses a reply sends the change again, and may find its own work done.
		if err != nil || ev.Progress.LastAction == action {
			return ev, err
		}
		if err := e.Permit(ev, d.Action, force); err != nil {
			return nil, err
		}
		review := event.Review{Serial: event.NewID(r.Name, d.At).Serial(), EventID: id, Cause: ev.Cause, Decision: d}
		if ev.State == event.Dead && ev.Progress.Verdict != nil {
			review.Verdict, review.Failure = ev.Progress.Verdict, FailureOf(ev)
		}
		ev.Progress.LastAction, ev.Progress.Decision = action, &d
		c, err := e.change(ctx, r, ev, d)
		if err != nil {
			return nil, err
		}
		c.Review = &review
		if _, err = e.store.Apply(ctx, r.Limits, c); errors.Is(err, store.ErrStale) {
			continue
		}
		if err != nil {
			return nil, err
		}
		e.hub.wake(r.Name)
		e.Log.Info("a person decided", about(ev, zap.String("action", string(d.Action)), zap.String("who", d.Who))...)
		return ev, nil
	}
}

func (e *Engine) change(ctx context.Context, r *Route, ev *event.Event, d event.Decision) (store.Change, error) {
	if d.Action == event.Discard {
		ev.State = event.Discarded
		return next(r, ev, store.Never), nil
	}
	if err := e.settleContest(ctx, ev); err != nil {
		return store.Change{}, err
	}
	p := &ev.Progress
	if ev.State == event.Delivered {
		p.StartOver(d.At)
	}
	ev.State, ev.Cause, ev.Tries = event.Pending, "", 0
	p.Round, p.RoundTries, p.ExtraRetries, p.Tried, p.Run.ByPerson = retrypolicy.Round{Since: d.At}, 0, 0, "", true
	c := next(r, ev, 0)
	// A replayed conflict has not been approved yet.
	if p.NeedsApproval = p.NeedsApproval && d.Action != event.Approve; p.NeedsApproval {
		ev.State, c.Delay = event.Held, store.Never
	}
	c.Slot = store.ClaimSlot
	return c, nil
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
