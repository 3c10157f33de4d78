// Package storetest is the conformance suite that defines a correct store.
package storetest

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Opener returns a store that runs on the given clock.
type Opener func(t *testing.T, now func() time.Time) store.Store

// Run checks a store. Each case uses a route of its own, so stores may share a server.
func Run(t *testing.T, open Opener) {
	for _, cases := range []map[string]func(*fixture){claimCases, leaseCases, limitCases, recordCases, copyCases, groupCases, togetherCases, pathCases, archiveCases, modelCases()} {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t, name)
				f.store = open(t, f.now)
				test(f)
			})
		}
	}
}

// fixture sends every command twice, as a client does that loses a reply.
type fixture struct {
	*testing.T
	*require.Assertions
	store  store.Store
	route  string
	limits store.Limits
	clock  atomic.Int64
}

func newFixture(t *testing.T, route string) *fixture {
	f := &fixture{T: t, Assertions: require.New(t), route: route, limits: store.Limits{
		Lease: 30 * time.Second, MaxPending: 1000, MaxDead: 1000, MaxBytes: 1 << 20,
		History: 100, HistoryBytes: 1 << 20, ReplyBytes: 1 << 20, Concurrency: 10,
	}}
	f.clock.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	return f
}

func (f *fixture) now() time.Time          { return time.UnixMicro(f.clock.Load()).UTC() }
func (f *fixture) advance(d time.Duration) { f.clock.Add(d.Microseconds()) }

func (f *fixture) event(key string) *event.Event {
	f.advance(time.Millisecond)
	return &event.Event{
		ID: event.NewID(f.route, f.now()),
		Envelope: event.Envelope{
			SecretFields: []string{"X-Mine"},
			ReceivedAt:   f.now(), Key: key, Fingerprint: idempotency.Sum("body"), Sender: idempotency.Sum("sender"), Path: idempotency.Sum("/x"),
			Request: event.Request{
				Method: "POST", Host: "h", URI: "/x?y", Proto: "HTTP/2.0", RemoteAddr: "127.0.0.1:1", TLS: true,
				Header: http.Header{"X-Bytes": {"\xff", ""}},
			},
		},
		Body:   []byte("\x00\xffbody"),
		Status: event.Status{State: event.Pending, Token: event.NewToken(), KeyHash: idempotency.Sum(key), Size: 100},
	}
}

func (f *fixture) tryAdmit(e *event.Event, start bool) (store.Admitted, error) {
	a := store.Admission{Event: e, Start: start}
	first, err := f.store.Admit(f.Context(), f.limits, a)
	again, errAgain := f.store.Admit(f.Context(), f.limits, a)
	f.Equal(err, errAgain)
	f.Equal(first.Holder, again.Holder)
	f.Equal(first.Started, again.Started)
	return first, err
}

func (f *fixture) admit(e *event.Event, start bool) store.Admitted {
	admitted, err := f.tryAdmit(e, start)
	f.NoError(err)
	return admitted
}

// queued and started admit a new event.
func (f *fixture) queued(key string) *event.Event {
	e := f.event(key)
	f.Nil(f.admit(e, false).Holder)
	return e
}

func (f *fixture) started(key string) *event.Event {
	e := f.event(key)
	f.True(f.admit(e, true).Started)
	return e
}

func (f *fixture) lease() store.Batch {
	w := store.Want{Route: f.route, Token: event.NewToken(), Jobs: store.PerTask{64, 64, 64, 64}}
	batch, err := f.store.Lease(f.Context(), f.limits, w)
	f.NoError(err)
	if len(batch.Jobs) > 0 && batch.Jobs[0].Event.State == event.Delivering {
		w.Repeated = true
		again, err := f.store.Lease(f.Context(), f.limits, w)
		f.NoError(err)
		f.ElementsMatch(batch.Jobs, again.Jobs)
	}
	return batch
}

func (f *fixture) leaseOne(want *event.Event) store.Job {
	jobs := f.lease().Jobs
	f.Len(jobs, 1)
	f.Equal(want.ID, jobs[0].Event.ID)
	return jobs[0]
}

// poll lets time pass as a dispatcher does, until it gets work.
func (f *fixture) poll(d time.Duration) []store.Job {
	for ; d > 0; d -= time.Second {
		f.advance(time.Second)
		if jobs := f.lease().Jobs; len(jobs) > 0 {
			return jobs
		}
	}
	return nil
}

func (f *fixture) tryMove(e *event.Event, state event.State, c store.Change) (store.Applied, error) {
	next := *e
	next.State, next.Token = state, event.NewToken()
	c.Event, c.Expect = &next, e.Token
	if c.Window == 0 {
		c.Window = time.Hour
	}
	if state.Finished() {
		c.Delay = event.Never
	}
	applied, err := f.store.Apply(f.Context(), f.limits, c)
	if err == nil {
		*e = next
		if _, errAgain := f.store.Apply(f.Context(), f.limits, c); errAgain != nil {
			f.ErrorIs(errAgain, store.ErrNotFound)
		}
	}
	return applied, err
}

func (f *fixture) move(e *event.Event, state event.State, c store.Change) store.Applied {
	applied, err := f.tryMove(e, state, c)
	f.NoError(err)
	return applied
}

func (f *fixture) kill(e *event.Event, cause retrypolicy.Cause, action event.KeyAction) *event.Event {
	e.Cause, e.Unrouted = cause, cause == retrypolicy.CauseUnrouted
	f.move(e, event.Dead, store.Change{Delay: event.Never, Key: action})
	return e
}

func (f *fixture) holder(key string) *event.Holder {
	holder, err := f.store.Holder(f.Context(), f.route, idempotency.Sum(key))
	f.NoError(err)
	return holder
}

func (f *fixture) stats() store.Stats {
	stats, err := f.store.Stats(f.Context(), f.route)
	f.NoError(err)
	return stats
}

func (f *fixture) keys(q store.Query) []string {
	q.Route = f.route
	if q.Limit == 0 {
		q.Limit = 100
	}
	events, err := f.store.List(f.Context(), q)
	f.NoError(err)
	var keys []string
	for _, e := range events {
		f.Nil(e.Body)
		keys = append(keys, e.Key)
	}
	return keys
}
