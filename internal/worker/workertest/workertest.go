// Package workertest lets a package that works on events be tested alone: on a real file store and a simulated clock.
package workertest

import (
	"context"
	"net/http"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Rig is a route named "r", and a pool with no handlers.
type Rig struct {
	*testing.T
	*require.Assertions
	Route    *route.Route
	Routes   route.Table
	Upstream *Script
	Client   *worker.Client
	Pool     *worker.Pool
}

// Run runs a test in simulated time.
func Run(t *testing.T, test func(*Rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &Rig{T: t, Assertions: require.New(t), Route: route.New("r"), Upstream: new(Script)}
		r.Route.Upstream, r.Routes = r.Upstream, route.Table{"r": r.Route}
		r.Client = worker.NewClient(OpenFile(t), new(worker.Queues), zap.NewNop(), metrics.New())
		r.Pool = &worker.Pool{Client: r.Client, Group: worker.NewGroup()}
		defer r.Pool.Group.Wait()
		defer r.Pool.Group.Stop()
		test(r)
	})
}

// OpenFile returns a new file store, which is closed when the test ends.
func OpenFile(t *testing.T) *filestore.Store {
	s, err := filestore.Open(filestore.Options{Path: filepath.Join(t.TempDir(), "events.db")})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// Pass moves the simulated clock on and lets all work settle.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// NewEvent returns a pending event of the route "r".
func NewEvent(key string) *event.Event {
	now := time.Now().UTC()
	envelope := event.Envelope{ReceivedAt: now, Key: key, Request: event.Request{Method: http.MethodPost, URI: "/x", Header: http.Header{}}}
	return event.New(event.NewID("r", now), event.NewToken(), envelope, []byte("body"), idempotency.Sum(key), false)
}

// Failed returns an event whose one attempt has failed with the given status, and which waits for triage.
func Failed(key string, status int) *event.Event {
	ev := NewEvent(key)
	ev.Status = ev.Started()
	ev.Record(event.Attempt{At: time.Now(), Via: event.Sent, Outcome: retrypolicy.Failed, Status: status})
	return event.GiveUp(*ev, retrypolicy.CauseExhausted).Event
}

// Dead is Failed for an event that triage has given up on.
func Dead(key string) *event.Event {
	return event.Die(*Failed(key, http.StatusInternalServerError), "", time.Now()).Event
}

// Dispatch starts the pool on the route.
func (r *Rig) Dispatch() {
	r.Pool.Group.Go(func(ctx context.Context) { r.Pool.Dispatch(ctx, r.Route) })
}

// Admit stores an event.
func (r *Rig) Admit(ev *event.Event) event.ID {
	admitted, err := r.Client.Admit(r.Context(), r.Route.Limits, store.Admission{Event: ev})
	r.NoError(err)
	r.Nil(admitted.Holder)
	return ev.ID
}

// DamageKey leaves a key taken by an event that the store no longer has under it, which makes it count as damaged.
func (r *Rig) DamageKey(in store.Store, key idempotency.Digest) {
	ev := NewEvent("lost")
	ev.KeyHash = key
	_, err := in.Admit(r.Context(), r.Route.Limits, store.Admission{Event: ev})
	r.NoError(err)
	ev.KeyHash = idempotency.Sum(string(ev.ID))
	_, err = in.Apply(r.Context(), r.Route.Limits, r.Route.Change(event.Reschedule(*ev, event.Never)))
	r.NoError(err)
}

// Get reads an event.
func (r *Rig) Get(id event.ID) *event.Event {
	ev, err := r.Client.Get(r.Context(), id)
	r.NoError(err)
	return ev
}

// Alerter returns one that runs, and sends to the inbox.
func (r *Rig) Alerter(inbox *Inbox) *alert.Alerter {
	alerter := alert.NewAlerter(r.Client, new(alert.Memory), alert.Config{Channels: inbox.Channels(), Interval: time.Second})
	r.Pool.Group.Go(alerter.Run)
	return alerter
}
