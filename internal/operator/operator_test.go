package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

func TestWhichActionsApply(t *testing.T) {
	o := Operator{Routes: route.Table{"r": route.New("r")}}
	permitted := func(o Operator, ev *event.Event, force bool) (actions []event.Action) {
		for _, action := range []event.Action{event.Replay, event.Approve, event.Discard} {
			if o.Permit(ev, event.Decision{Action: action}, force) == nil {
				actions = append(actions, action)
			}
		}
		return actions
	}
	onlyDiscard, both := []event.Action{event.Discard}, []event.Action{event.Replay, event.Discard}
	damaged, doubtful, superseded := workertest.Dead("k"), workertest.Dead("k"), workertest.Dead("k")
	damaged.Damage, doubtful.Damage, superseded.Superseded = event.DamagedBody, event.DamagedProgress, true
	delivered := event.Deliver(*workertest.NewEvent("k")).Event

	assert.Empty(t, permitted(o, workertest.NewEvent("k"), true))
	assert.Equal(t, onlyDiscard, permitted(Operator{}, workertest.NewEvent("k"), false), "its route is gone")
	assert.Empty(t, permitted(Operator{}, delivered, true))
	assert.Empty(t, permitted(o, delivered, false))
	assert.Equal(t, []event.Action{event.Replay}, permitted(o, delivered, true))
	assert.Equal(t, onlyDiscard, permitted(o, damaged, true))
	assert.Equal(t, both, permitted(o, doubtful, false))
	assert.Equal(t, onlyDiscard, permitted(o, superseded, false))
	assert.Equal(t, both, permitted(o, superseded, true))
}

func TestADecisionIsStoredWithItsRecord(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		o, id := Operator{Client: r.Client, Routes: r.Routes}, r.Admit(workertest.Dead("k"))
		_, err := o.Decide(r.Context(), id, event.Decision{Action: event.Replay, Who: "admin"}, false)
		r.NoError(err)
		r.Equal(event.Pending, r.Get(id).State)
		reviews, err := r.Client.Reviews(r.Context(), store.Query{Route: "r", Limit: 2})
		r.NoError(err)
		r.Len(reviews, 1)
		r.Equal(retrypolicy.CauseExhausted, reviews[0].Cause)
		_, err = o.Decide(r.Context(), id, event.Decision{Action: event.Replay}, false)
		r.ErrorAs(err, new(RefusedError))
	})
}

func TestALetterTakesADamagedKeyBackOnlyByForce(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		o, letter := Operator{Client: r.Client, Routes: r.Routes}, workertest.Dead("k")
		letter.Progress.PossibleRuns = 0
		r.DamageKey(r.Client, letter.KeyHash)
		for _, a := range []store.Admission{{Event: letter, NoClaim: true}, {Event: workertest.NewEvent("k")}} {
			_, err := r.Client.Admit(r.Context(), r.Route.Limits, a) // the second notices the damage
			r.NoError(err)
		}
		_, err := o.Decide(r.Context(), letter.ID, event.Decision{Action: event.Replay}, false)
		r.ErrorIs(err, errDamagedKey)
		_, err = o.Decide(r.Context(), letter.ID, event.Decision{Action: event.Replay}, true)
		r.NoError(err)
	})
}
