package operator

import (
	"bytes"
	"context"
	"fmt"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/event"
)

// errPathDenied is because one upstream has the workflows of every route, and its own API.
var errPathDenied = fmt.Errorf("%w: another path could lead to another route's workflow, so only a user who acts on all routes may change one", access.ErrDenied)

// Amend is Decide for a change to the event's request. One that the event has already is Repeated.
func (o *Operator) Amend(ctx context.Context, id event.ID, a Amendment, d event.Decision, force bool) (Decided, error) {
	d.Changed = a.names()
	return o.decide(ctx, id, d, force, effect{
		done: func(ev *event.Event) bool { return o.Has(ev, a) },
		transition: func(ctx context.Context, ev *event.Event, d event.Decision) (event.Transition, error) {
			t, err := o.amended(ev, a, d)
			if err != nil || !ev.ReleasedKey() || ev.Superseded {
				return t, err
			}
			// Otherwise the sender's next try would take the key, fail as the first did, and stand in the way of the replay.
			holder, err := o.Client.Holder(ctx, id.Route(), ev.KeyHash)
			if holder == nil {
				t.Key = event.ClaimKey
			}
			return t, err
		},
	})
}

// CheckAmendment returns why Amend would refuse an event that has its body, or nil.
func (o *Operator) CheckAmendment(ev *event.Event, a Amendment, force bool) error {
	d := event.Decision{Action: event.Amend}
	if err := o.Permit(ev, d, force); err != nil {
		return err
	}
	_, err := o.amended(ev, a, d)
	return err
}

// Has reports whether an event that may be amended is already as the amendment would leave it.
func (o *Operator) Has(ev *event.Event, a Amendment) bool {
	if o.Permit(ev, event.Decision{Action: event.Amend}, true) != nil {
		return false
	}
	next, _, err := a.orSameBody(ev).applyTo(o.Routes[ev.ID.Route()], ev)
	return err == nil && next.Equal(event.FormOf(ev))
}

// orSameBody leaves out a body that the event has, which then keeps its signature.
func (a Amendment) orSameBody(ev *event.Event) Amendment {
	if bytes.Equal(a.Body, ev.Body) {
		a.Body = nil
	}
	return a
}

func (o *Operator) amended(ev *event.Event, a Amendment, d event.Decision) (event.Transition, error) {
	if a.Path != "" && !o.Grant.ActsOn(access.Everything) {
		return event.Transition{}, errPathDenied
	}
	next, path, err := a.orSameBody(ev).applyTo(o.Routes[ev.ID.Route()], ev)
	return event.AmendTo(*ev, next, path.Digest, d), err
}
