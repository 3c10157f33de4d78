package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// frozen answers no call. One that it doesn't know would panic.
type frozen struct{ store.Store }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (frozen) Routes(ctx context.Context) ([]string, error)                    { return nil, hang(ctx) }
func (frozen) List(ctx context.Context, _ store.Query) ([]*event.Event, error) { return nil, hang(ctx) }
func (frozen) Stats(ctx context.Context, _ string) (store.Stats, error) {
	return store.Stats{}, hang(ctx)
}
func (frozen) Load(ctx context.Context, _ idempotency.Digest) (string, error) { return "", hang(ctx) }

func TestAFrozenStoreShowsWithinThreeSeconds(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		e := engine.New(engine.Backends{Main: engine.NewBackend(frozen{})}, engine.Config{Routes: r.Routes, Log: zap.NewNop(), Metrics: metrics.New()})
		about := "?event=" + string(event.NewID("r", time.Now()))
		for _, page := range [][2]string{
			{""}, {"?view=events&text=x"}, {"?view=review"}, {"?view=triage"}, {"?view=cases"}, {"?view=report"}, {"?view=csv"},
			{about, "action=amend&headers=A:b"}, {"", "action=resume&all&rate=5"}, {"?view=confirm&action=erase&key=k"}, {about}, {about + "&body"},
			{about, "action=replay"}, {about, "action=discard"}, {about, "action=approve"}, {about, "action=erase&confirmed"},
			{"", "action=pause&route=r"}, {"", "action=compact"}, {"?view=confirm&action=replay&as_of=2030-01-31T09:00:00Z", "note="},
		} {
			request, w, began := httptest.NewRequest(http.MethodGet, "/"+page[0], strings.NewReader(page[1])), httptest.NewRecorder(), time.Now()
			if page[1] != "" {
				request.Method = http.MethodPost
				request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			}
			Serve(&e.Desk, w, request, "pat")
			r.Less(time.Since(began), 3*time.Second, page)
			r.Contains(w.Body.String(), "The store is not answering", page)
		}
	})
}
