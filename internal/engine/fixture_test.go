package engine

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// fixture is an engine on a real file store and a simulated clock. The engine is built
// when it is first used, so a test adjusts the settings before that.
type fixture struct {
	*testing.T
	*require.Assertions
	Config
	backends Backends
	built    *Engine
	route    *route.Route
	upstream *workertest.Script
	faults   *faultyStore
	logs     *observer.ObservedLogs
	// inbox gets the alerts of a test that has an n8n.
	inbox workertest.Inbox
}

// scenario runs a test in simulated time.
func scenario(t *testing.T, test func(*fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		f := &fixture{T: t, Assertions: require.New(t), route: route.New("r"), upstream: new(workertest.Script), logs: logs}
		f.route.Upstream, f.faults = f.upstream, &faultyStore{Store: workertest.OpenFile(t)}
		f.Config = Config{Routes: route.Table{"r": f.route}, Thresholds: monitor.DefaultThresholds(), Log: zap.New(core), Metrics: metrics.New()}
		f.backends.Main = NewBackend(f.faults)
		defer func() {
			f.faults.down.Store(false)
			f.stop()
		}()
		test(f)
	})
}

func (f *fixture) engine() *Engine {
	if f.built == nil {
		f.built = New(f.backends, f.Config)
	}
	return f.built
}

func (f *fixture) Start() { f.engine().Start() }

func (f *fixture) stop() {
	f.engine().Stop()
	f.NoError(f.built.Close())
	f.built = nil
}

var pass = workertest.Pass

func arrival(key, body string) delivery.Arrival {
	return delivery.Arrival{
		Identity: idempotency.Identity{Key: key, Slot: idempotency.Sum(key), Fingerprint: idempotency.Sum(body)},
		Request:  event.Request{Method: "POST", URI: "/x", Header: http.Header{"Authorization": {"Bearer hunter2"}}},
		Body:     []byte(body),
	}
}

func (f *fixture) post(key, body string) delivery.Answer {
	answer, err := f.engine().Receiver.Accept(f.Context(), f.route, arrival(key, body))
	f.NoError(err)
	return answer
}

func (f *fixture) get(id event.ID) *event.Event {
	ev, err := f.faults.Get(f.Context(), id)
	f.NoError(err)
	return ev
}

type step = workertest.Step

var (
	refuse     = step{}
	ok         = step{Status: 200, Body: "done"}
	startingUp = step{Status: 200, Body: "n8n is starting up. Please wait"}
	notFound   = step{Status: 404, Body: "<pre>Cannot POST /x</pre>"}
	broken     = step{Status: 500, Body: `{"message":"Error in workflow"}`}
)

// faultyStore can go down, lose renewals, or lose the reply to one change.
type faultyStore struct {
	store.Store
	down, deaf, loseAdmit, loseSwap, repeatApply atomic.Bool
	// afterSwap, if set, is called before a swap is answered.
	afterSwap func(store.Swap)
}

var errDown = errors.New("the store is down")

func (s *faultyStore) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	if s.down.Load() {
		return store.Batch{}, errDown
	}
	return s.Store.Lease(ctx, l, w)
}

func (s *faultyStore) Renew(ctx context.Context, l store.Limits, id event.ID, token string) error {
	if s.down.Load() || s.deaf.Load() {
		return errDown
	}
	return s.Store.Renew(ctx, l, id, token)
}

func (s *faultyStore) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	if s.down.Load() {
		return store.Applied{}, errDown
	}
	if s.repeatApply.Swap(false) {
		_, _ = s.Store.Apply(ctx, l, c)
		time.Sleep(2 * time.Second)
	}
	return s.Store.Apply(ctx, l, c)
}

func (s *faultyStore) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	admitted, err := s.Store.Admit(ctx, l, a)
	if s.loseAdmit.Swap(false) {
		return store.Admitted{}, errDown
	}
	return admitted, err
}

func (s *faultyStore) Swap(ctx context.Context, swap store.Swap) (string, error) {
	stored, err := s.Store.Swap(ctx, swap)
	if s.afterSwap != nil {
		s.afterSwap(swap)
	}
	if s.loseSwap.Swap(false) {
		return "", errDown
	}
	return stored, err
}
