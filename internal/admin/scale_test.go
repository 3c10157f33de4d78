package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
	"github.com/hookguard/hookguard/retrypolicy"
)

var stores = map[string]func(testing.TB) (store.Store, error){
	"file": func(t testing.TB) (store.Store, error) {
		return filestore.Open(filestore.Options{Path: filepath.Join(t.TempDir(), "events.db")})
	},
	"redis": func(t testing.TB) (store.Store, error) {
		return redisstore.Open(redisstore.Options{URL: testkit.StartRedis(t).URL()})
	},
}

// seeded returns an idle engine whose store holds dead letters, evenly spread among pending events.
func seeded(t testing.TB, kind string, dead, pending int) *engine.Desk {
	s, err := stores[kind](t)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	r, total := route.New("r"), dead+pending
	r.Limits.MaxPending = int64(total)
	var senders errgroup.Group
	senders.SetLimit(256)
	for i := range total {
		key := fmt.Sprint(i)
		ev := &event.Event{ID: event.NewID("r", time.Now()), Envelope: event.Envelope{Key: key, ReceivedAt: time.Now()}, Body: make([]byte, 1024)}
		ev.Status = event.Status{State: event.Pending, Token: key, KeyHash: idempotency.Sum(key)}
		if i%(total/dead) == 0 {
			ev.State, ev.Cause = event.Dead, retrypolicy.CauseExhausted
		}
		senders.Go(func() error {
			_, err := s.Admit(t.Context(), r.Limits, store.Admission{Event: ev})
			return err
		})
	}
	require.NoError(t, senders.Wait())
	return &engine.New(engine.Backends{Main: engine.NewBackend(s)}, engine.Config{Routes: route.Table{"r": r}, Log: zap.NewNop(), Metrics: metrics.New()}).Desk
}

func replayAll(t testing.TB, e *engine.Desk, dead int) {
	result, err := DecideAll(t.Context(), e, event.Replay, Bulk{})
	require.NoError(t, err)
	require.Equal(t, BulkResult{Matched: dead, Done: dead, Skipped: map[string]int{}, Starts: map[event.Start]int{event.StartTop: dead}}, result)
	left, err := List(t.Context(), e, search.Page{Filter: search.Filter{State: event.Dead}})
	require.NoError(t, err)
	require.Empty(t, left.Events)
}

func TestBulkWorkSpansPages(t *testing.T) {
	for kind := range stores {
		e := seeded(t, kind, search.MaxLimit+1, 0)
		for filter, want := range map[search.Filter]int{{}: search.MaxLimit + 1, {Since: "1h"}: search.MaxLimit + 1, {Until: "1h"}: 0, {Key: "7"}: 1, {Cause: event.CauseConflict}: 0} {
			result, err := DecideAll(t.Context(), e, event.Discard, Bulk{Page: search.Page{Filter: filter}, DryRun: true})
			require.NoError(t, err)
			require.Equal(t, want, result.Done, "%s: %+v", kind, filter)
		}
		replayAll(t, e, search.MaxLimit+1)
	}
}

// BenchmarkBacklog compares a page of dead letters in a full store with one in a small store, and then replays them all.
func BenchmarkBacklog(b *testing.B) {
	for kind := range stores {
		b.Run(kind, func(b *testing.B) {
			engines := []*engine.Desk{seeded(b, kind, 100, 0), seeded(b, kind, 10_000, 100_000)}
			var took [2]time.Duration
			for b.Loop() {
				for i, e := range engines {
					began := time.Now()
					page, err := List(b.Context(), e, search.Page{Filter: search.Filter{State: event.Dead}})
					took[i] += time.Since(began)
					require.NoError(b, err)
					require.Len(b, page.Events, 100)
				}
			}
			began := time.Now()
			replayAll(b, engines[1], 10_000)
			b.ReportMetric(time.Since(began).Seconds(), "s/replay")
			b.ReportMetric(float64(took[1])/float64(took[0]), "full/small")
		})
	}
}

func TestBulkWorkNeverSelectsMoreThanWasMeant(t *testing.T) {
	e := seeded(t, "file", 3, 0)
	post := func(target, body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		New(e).ServeHTTP(w, httptest.NewRequest("POST", target, strings.NewReader(body)))
		return w
	}
	for target, body := range map[string]string{"?key=": "", "?key=a;b": "", "?key=50%": "", "?kee=1": "", "": `{"key":""}`, "?route=r": `{"kee":"1"}`} {
		require.Equal(t, http.StatusBadRequest, post("/events/discard"+target, body).Code, target)
	}
	require.Contains(t, post("/events/discard?as_of=2001-01-01T00:00:00Z", "").Body.String(), `"matched":0`)
	require.Contains(t, post("/events/discard", `{"route":"r"}`).Body.String(), `"done":3`)
}
