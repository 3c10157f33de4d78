package operator

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

var errSuperseded = fmt.Errorf("%w, and has run: if this one is different and should run too, replay it by its id with force", store.ErrKeyTaken)

const errDamagedKey = RefusedError("the event's key is damaged, and a copy that took it may have run: if none has, replay this one by its id with force")

const errUnderWay = RefusedError("the event is under way: wait for its attempt or its run to end, with its route paused if need be")

var appliesTo = map[event.Action]string{
	event.Discard: "a dead or held one can be discarded",
	event.Approve: "a held one can be approved",
	event.Amend:   "a dead, held or pending one can be amended",
	event.Replay:  "a dead one can be replayed",
}

// Permit returns why an action doesn't apply to the event by itself, or nil. Force lets an event run
// that has run already, itself or as a copy, and lets a half-moved one be decided.
func (o *Operator) Permit(ev *event.Event, d event.Decision, force bool) error {
	r, action := o.Routes[ev.ID.Route()], d.Action
	switch {
	case !o.Grant.ActsOn(ev.ID.Route()):
		return access.ErrDenied
	case ev.HalfMoved() && !force:
		return RefusedError("the event is half moved from the file store: let the move finish, or if the file is gone use force")
	case ev.State == event.Gathered:
		return RefusedError(fmt.Sprintf("the event goes with its batch: act on %s", ev.Progress.Links.Batch))
	case action == event.Erase && !ev.State.Allows(action):
		return errUnderWay
	case action == event.Erase:
		return nil
	case ev.BodyGone():
		return RefusedError(fmt.Sprintf("the event is %s, and its body is gone", ev.State))
	case r == nil && action != event.Discard:
		return RefusedError("the event's route is not configured, so it has nowhere to go")
	case r == nil && !ev.State.Finished():
		return nil
	case ev.State == event.Running:
		return RefusedError("the event is running: to end it, stop its execution in n8n")
	case action == event.Amend && (ev.State == event.Delivering || ev.State == event.Triaging):
		return errUnderWay
	case !ev.State.Allows(action):
		return RefusedError(fmt.Sprintf("the event is %s, and only %s", ev.State, appliesTo[action]))
	case action == event.Discard:
		return nil
	case ev.Damage.Unsendable():
		return RefusedError("the stored request is damaged, so it can't be sent, and can only be discarded")
	case action == event.Approve:
		return nil
	case action == event.Amend:
		return o.permitAmendment(r, ev, force)
	case r.Reports && (!o.CanResume || ev.Progress.Run.Root == "" || ev.State == event.Delivered):
		return RefusedError("an error report is replayed by resuming its failed execution, which needs one, and the n8n option")
	case r.Reports && d.FromTop:
		return RefusedError("an error report has no request to send again: run its workflow in n8n")
	case ev.State == event.Delivered && !force:
		return RefusedError("the event was delivered: running it a second time takes force")
	case ev.State == event.Dead && !force && ev.LastAttempt().AwaitsLateAnswer(r.Overtime):
		return RefusedError("its last attempt may still be running, and its answer is listened for until the route's overtime is over: wait, or use force")
	case ev.Superseded && !force:
		return errSuperseded
	}
	return nil
}

// permitAmendment keeps a pending event from being sent anew while its run may go on. A dead letter's replay has its own checks.
func (o *Operator) permitAmendment(r *route.Route, ev *event.Event, force bool) error {
	p, last := &ev.Progress, ev.LastAttempt()
	lastRun, _ := ev.LastRun()
	// With n8n's API, the next attempt would have looked for that run, and sent nothing while it goes on.
	endUnseen := o.CanResume && !r.NoResume && p.PossibleRuns > p.Run.AbandonedRuns && lastRun.Status == 0 && p.Run.End == ""
	switch {
	case r.Reports:
		return RefusedError("an error report has no request to amend")
	case ev.State == event.Pending && !force && (endUnseen || p.RoundAttempts > 0 && (last.Overdue || last.Outcome == retrypolicy.Running)):
		return RefusedError("its last attempt may still be running, and the amended request would run beside it: wait, or use force")
	}
	return nil
}

// Check is Permit, and also refuses the replay of an event whose key a copy has taken.
func (o *Operator) Check(ctx context.Context, ev *event.Event, d event.Decision, force bool) error {
	if err := o.Permit(ev, d, force); err != nil || d.Action != event.Replay {
		return err
	}
	key, err := o.keyToClaim(ctx, ev)
	if err != nil {
		return err
	}
	holder, err := o.Client.Holder(ctx, ev.ID.Route(), key)
	if holder != nil && !holder.Damaged && holder.Serial != ev.ID.Serial() {
		return store.ErrKeyTaken
	}
	return err
}

// explain tells a damaged key from one that another event holds.
func (o *Operator) explain(ctx context.Context, ev *event.Event, refusal error) error {
	if errors.Is(refusal, store.ErrKeyTaken) {
		if holder, _ := o.Client.Holder(ctx, ev.ID.Route(), ev.KeyHash); holder != nil && holder.Damaged {
			return errDamagedKey
		}
	}
	return refusal
}

// keyToClaim lets a conflict take the key it came with if that is now free,
// and refuses it if a copy of it has taken that key since.
func (o *Operator) keyToClaim(ctx context.Context, ev *event.Event) (idempotency.Digest, error) {
	contested, isConflict := ev.Contested()
	if !isConflict {
		return ev.KeyHash, nil
	}
	holder, err := o.Client.Holder(ctx, ev.ID.Route(), contested)
	switch {
	case err == nil && (holder == nil || holder.Damaged):
		return contested, nil
	case err == nil && holder.HasBodyOf(ev) && holder.Serial != ev.ID.Serial():
		err = store.ErrKeyTaken
	}
	return ev.KeyHash, err
}
