package delivery

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
)

// fixture is an engine on a real file store and a simulated clock.
type fixture struct {
	*testing.T
	*require.Assertions
	*Engine
	route    *Route
	upstream *script
	faults   *faultyStore
	logs     *observer.ObservedLogs
}

// scenario runs a test in simulated time. The test adjusts the settings, then calls Start.
func scenario(t *testing.T, test func(*fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		f := &fixture{T: t, Assertions: require.New(t), route: NewRoute("r"), upstream: &script{}, faults: &faultyStore{Store: openFile(t)}, logs: logs}
		f.route.Upstream = f.upstream
		f.Engine = New(NewHub(f.faults), Config{Routes: map[string]*Route{"r": f.route}, Thresholds: DefaultThresholds(), Log: zap.New(core), Metrics: metrics.New()})
		defer func() {
			f.faults.down.Store(false)
			f.Stop()
			f.Wait()
		}()
		test(f)
	})
}

// openFile returns a new file store, which is closed when the test ends.
func openFile(t *testing.T) *filestore.Store {
	s, err := filestore.Open(filestore.Options{Path: filepath.Join(t.TempDir(), "events.db")})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// pass moves the simulated clock on and lets all work settle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func arrival(key, body string) Arrival {
	return Arrival{
		Identity: idempotency.Identity{Key: key, Slot: idempotency.Sum(key), Fingerprint: idempotency.Sum(body)},
		Request:  event.Request{Method: "POST", URI: "/x", Header: http.Header{"Authorization": {"Bearer hunter2"}}},
		Body:     []byte(body),
	}
}

func (f *fixture) post(key, body string) Answer {
	answer, err := f.Accept(f.Context(), f.route, arrival(key, body))
	f.NoError(err)
	return answer
}

func (f *fixture) get(id event.ID) *event.Event {
	ev, err := f.store.Get(f.Context(), id)
	f.NoError(err)
	return ev
}

// step is one scripted answer.
type step struct {
	status     int
	body       string
	retryAfter string
	takes      time.Duration
}

var (
	refuse     = step{}
	ok         = step{status: 200, body: "done"}
	startingUp = step{status: 200, body: "n8n is starting up. Please wait"}
	notFound   = step{status: 404, body: "<pre>Cannot POST /x</pre>"}
	broken     = step{status: 500, body: `{"message":"Error in workflow"}`}
)

// script is an upstream that plays its steps and then repeats the last.
type script struct {
	mu    sync.Mutex
	steps []step
	calls []event.Request
}

func (s *script) play(steps ...step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = steps
}

func (s *script) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

func (s *script) Send(ctx context.Context, r event.Request, _ []byte, _ int64) Exchange {
	s.mu.Lock()
	s.calls = append(s.calls, r)
	now := s.steps[0]
	if len(s.steps) > 1 {
		s.steps = s.steps[1:]
	}
	s.mu.Unlock()
	select {
	case <-ctx.Done():
		return Exchange{Err: context.Cause(ctx)}
	case <-time.After(now.takes):
	}
	if now.status == 0 {
		return Exchange{Err: errors.New("connection refused"), Unsent: true}
	}
	header := http.Header{"Retry-After": {now.retryAfter}, "Set-Cookie": {"a=b"}}
	return Exchange{Reply: &event.Reply{Status: now.status, Header: header, Body: []byte(now.body)}}
}

// faultyStore can go down, lose renewals, or lose the reply to one change.
type faultyStore struct {
	store.Store
	down, deaf, loseAdmit, loseSwap, repeatApply atomic.Bool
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
		time.Sleep(5 * time.Second)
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
	if s.loseSwap.Swap(false) {
		return "", errDown
	}
	return stored, err
}
