package event

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/retrypolicy"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func in(state State) *Event {
	e := New(NewID("r", noon), "token", Envelope{ReceivedAt: noon, Key: "k"}, []byte("body"), idempotency.Sum("k"), false)
	e.State = state
	return e
}

func TestEachTransitionLeadsFromItsOwnStatesOnly(t *testing.T) {
	decide := func(action Action) func(Event) Transition {
		return func(e Event) Transition { return Decide(e, Decision{Action: action}) }
	}
	for name, c := range map[string]struct {
		take func(Event) Transition
		from []State
		to   State
	}{
		"retry":      {func(e Event) Transition { return Retry(e, time.Second) }, []State{Delivering, Running}, Pending},
		"start over": {func(e Event) Transition { return StartOver(e, noon) }, []State{Delivering, Running}, Pending},
		"give up":    {func(e Event) Transition { return GiveUp(e, retrypolicy.CauseExhausted) }, []State{Delivering, Running}, Triaging},
		"reject":     {Reject, []State{Delivering}, Discarded},
		"deliver":    {Deliver, []State{Held, Pending, Delivering, Running, Triaging, Dead, Discarded}, Delivered},
		"follow":     {func(e Event) Transition { return Follow(e, noon) }, []State{Held, Pending, Delivering, Running, Triaging, Dead}, Running},
		"grant":      {func(e Event) Transition { return GrantRetry(e, 0, 5) }, []State{Triaging}, Pending},
		"die":        {func(e Event) Transition { return Die(e, "", noon) }, []State{Triaging}, Dead},
		"quarantine": {func(e Event) Transition { return Quarantine(e, noon) }, []State{Held, Pending, Delivering, Running, Triaging, Dead}, Dead},
		"conflict":   {func(e Event) Transition { return AsConflict(e, "other") }, []State{Held, Pending, Triaging}, Dead},
		"replay":     {decide(Replay), []State{Delivered, Dead}, Pending},
		"approve":    {decide(Approve), []State{Held}, Pending},
		"discard":    {decide(Discard), []State{Held, Dead}, Discarded},
	} {
		for _, state := range States {
			e := in(state)
			before := *e
			next := c.take(*e)
			assert.Equal(t, before, *e, "%s changes its argument", name)
			if slices.Contains(c.from, state) {
				assert.NoError(t, next.Err)
				assert.Equal(t, c.to, next.Event.State, "%s from %s", name, state)
			} else {
				assert.ErrorIs(t, next.Err, ErrIllegal, "%s from %s", name, state)
			}
		}
	}
}

func TestOnlyAnEventThatCannotHaveRunFreesItsKey(t *testing.T) {
	for runs, want := range []KeyAction{ReleaseKey, KeepKey} {
		e := in(Delivering)
		e.Progress.PossibleRuns = runs
		assert.Equal(t, want, GiveUp(*e, retrypolicy.CauseRejected).Key)
		assert.Equal(t, want, Quarantine(*e, noon).Key)
		assert.Equal(t, KeepKey, Rescue(*e, noon).Key, "its attempt in flight may have run")
	}
}

func TestATransitionKnowsWhetherItsEventHadReleasedItsKey(t *testing.T) {
	for cause, want := range map[retrypolicy.Cause]bool{retrypolicy.CauseRejected: true, CauseConflict: false, CauseWorkflowFailed: false} {
		e := in(Dead)
		e.Cause, e.Progress.Run.Fault, e.Progress.NeedsApproval = cause, Fault{Execution: "7"}, true
		assert.Equal(t, want, Decide(*e, Decision{Action: Replay}).Released, cause)
		e.Progress.PossibleRuns = 1
		assert.False(t, Decide(*e, Decision{Action: Replay}).Released, cause)
	}
}

func TestEndingAConflictLeavesADamagedKeyAlone(t *testing.T) {
	e := *AsConflict(*in(Pending), "other").Event
	assert.True(t, Decide(e, Decision{Action: Discard}).Released)
	assert.True(t, Abandon(e, Decision{Action: Discard}).Released)
	assert.True(t, Quarantine(e, noon).Released)
}

func TestASpooledEventComesOutAsItWentIn(t *testing.T) {
	for _, needsApproval := range []bool{false, true} {
		e := New(NewID("r", noon), "token", Envelope{ReceivedAt: noon, Key: "k"}, nil, idempotency.Sum("k"), needsApproval)
		spooled := *IntoSpool(*e).Event
		spooled.Status = spooled.Started()
		format1 := spooled
		format1.Progress.ContestedKey, format1.Progress.SpooledKey = spooled.Progress.SpooledKey, nil
		e.Progress.Transferred = true
		assert.Equal(t, e, OutOfSpool(spooled, "token", noon).Event)
		assert.Equal(t, e, OutOfSpool(format1, "token", noon).Event)
	}
}

func TestDamageToARequestOutlastsACopyToAnotherStore(t *testing.T) {
	e := in(Pending)
	e.Damage = DamagedBody | DamagedStatus
	progress, err := e.EncodeProgress()
	require.NoError(t, err)
	assert.Equal(t, DamagedBody, Decode(e.ID, e.Status, string(e.Envelope.Encode()), string(progress)).Damage)
	assert.Equal(t, noon, Decode(e.ID, e.Status, "junk", "junk").ReceivedAt, "the id tells when it came")
}

func TestAKeyOutlastsDamageToItsReply(t *testing.T) {
	for state, want := range map[State]*Reply{Delivered: nil, Discarded: {Status: 502}} {
		e := in(state)
		stored := e.Holder(&Reply{Status: 402, Body: []byte("reply")}).Encode()
		assert.Equal(t, e.Holder(want), *DecodeHolder(string(stored[:len(stored)-1])))
		assert.True(t, DecodeHolder(string(stored[:HolderDeliveredAt])).Damaged)
	}
}

func TestASalvagedEventsAlertDoesNotInviteAResendUnderItsKey(t *testing.T) {
	e := in(Pending)
	e.Damage = DamagedStatus | DamagedBody
	assert.Contains(t, Rescue(*e, noon).Event.Progress.Tried, "needs a new key")
}

func TestTheFlagDeliveredIsWhereRedisLooksForIt(t *testing.T) {
	assert.EqualValues(t, 0, in(Pending).Holder(nil).Encode()[HolderDeliveredAt])
	assert.EqualValues(t, 1, in(Delivered).Holder(nil).Encode()[HolderDeliveredAt])
}
