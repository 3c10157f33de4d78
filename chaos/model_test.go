package chaos

import (
	"maps"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/event"
)

const modelConcurrency = 3

// modelEvent is an event as a store that does one thing at a time would have it.
type modelEvent struct {
	key, token string
	state      event.State
}

// modelState has the events by serial. All but the discarded hold their keys.
type modelState map[string]modelEvent

func (s modelState) with(serial string, e modelEvent) modelState {
	next := maps.Clone(s)
	next[serial] = e
	return next
}

func (s modelState) withinConcurrency() bool {
	leased := 0
	for _, e := range s {
		if e.state == event.Delivering {
			leased++
		}
	}
	return leased <= modelConcurrency
}

// call is a store call with its answer. Its step reports whether that answer is right in a state.
type call interface {
	step(modelState) (bool, modelState)
}

type admitCall struct {
	serial, key, token string
	holder             string
	started            bool
}

func (c admitCall) step(s modelState) (bool, modelState) {
	for serial, e := range s {
		if e.key == c.key && e.state != event.Discarded {
			return c.holder == serial && !c.started, s
		}
	}
	e := modelEvent{key: c.key, token: c.token, state: event.Pending}
	if c.started {
		e.state = event.Delivering
	}
	s = s.with(c.serial, e)
	return c.holder == "" && s.withinConcurrency(), s
}

// leaseCall may take over any lease, since the model has no clock, but must say that it did.
type leaseCall struct {
	token          string
	fresh, expired []string
}

func (c leaseCall) step(s modelState) (bool, modelState) {
	for was, serials := range map[event.State][]string{event.Pending: c.fresh, event.Delivering: c.expired} {
		for _, serial := range serials {
			e := s[serial]
			if e.state != was || e.token == c.token {
				return false, s
			}
			s = s.with(serial, modelEvent{key: e.key, token: c.token, state: event.Delivering})
		}
	}
	return s.withinConcurrency(), s
}

type renewCall struct {
	serial, token string
	stale         bool
}

func (c renewCall) step(s modelState) (bool, modelState) {
	e := s[c.serial]
	return c.stale == (e.token != c.token || e.state != event.Delivering), s
}

type applyCall struct {
	serial, expect, token string
	state                 event.State
	stale                 bool
}

func (c applyCall) step(s modelState) (bool, modelState) {
	e := s[c.serial]
	if e.token != c.expect {
		return c.stale, s
	}
	return !c.stale, s.with(c.serial, modelEvent{key: e.key, token: c.token, state: c.state})
}

var storeModel = porcupine.Model{
	Init:  func() any { return modelState{} },
	Step:  func(state, input, _ any) (bool, any) { return input.(call).step(state.(modelState)) },
	Equal: func(a, b any) bool { return maps.Equal(a.(modelState), b.(modelState)) },
}

func TestModelRejectsBadHistories(t *testing.T) {
	queued := admitCall{serial: "1", key: "k", token: "t0"}
	leased := leaseCall{token: "t1", fresh: []string{"1"}}
	takenOver := leaseCall{token: "t2", expired: []string{"1"}}
	delivered := applyCall{serial: "1", expect: "t1", token: "t3", state: event.Delivered}
	started := func(name string) call { return admitCall{serial: name, key: name, token: name, started: true} }
	for name, calls := range map[string][]call{
		"a key is claimed twice":        {queued, admitCall{serial: "2", key: "k", token: "t1"}},
		"a free key has a holder":       {admitCall{serial: "2", key: "k", holder: "1"}},
		"an event is leased twice":      {queued, leased, leaseCall{token: "t2", fresh: []string{"1"}}},
		"a delivered event is leased":   {queued, leased, delivered, takenOver},
		"a lost lease is renewed":       {queued, leased, takenOver, renewCall{serial: "1", token: "t1"}},
		"a lost lease stores a result":  {queued, leased, takenOver, delivered},
		"an owner's renewal is refused": {queued, leased, renewCall{serial: "1", token: "t1", stale: true}},
		"concurrency is exceeded":       {started("1"), started("2"), started("3"), started("4")},
	} {
		var history []porcupine.Operation
		for i, c := range calls {
			history = append(history, porcupine.Operation{Input: c, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		require.True(t, porcupine.CheckOperations(storeModel, history[:len(history)-1]), "before %s", name)
		require.False(t, porcupine.CheckOperations(storeModel, history), name)
	}
}
