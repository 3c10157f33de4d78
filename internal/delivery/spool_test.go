package delivery

import (
	"context"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/store"
)

// slowDisk takes a while over each admission.
type slowDisk struct {
	store.Store
	takes time.Duration
}

func (s slowDisk) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	select {
	case <-ctx.Done():
		return store.Admitted{}, ctx.Err()
	case <-time.After(s.takes):
		return s.Store.Admit(ctx, l, a)
	}
}

func (f *fixture) openSpool() store.Store {
	f.route.Spool = true
	return openFile(f.T)
}

func TestASpooledEventWithoutAKeyThatHadLandedRunsOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Spool, f.route.Limits.History = f.openSpool(), 0
		f.upstream.play(ok)
		f.faults.loseAdmit.Store(true)
		f.Equal(Queued, f.post("", "no key").Result)
		pass(time.Hour)
		f.Equal(1, f.upstream.count())
		f.EqualValues(1, f.Spooled(f.Context())["r"])

		f.Start()
		pass(time.Minute)
		f.Zero(f.Spooled(f.Context())["r"])
		f.Equal(1, f.upstream.count())
	})
}

func TestTheSpoolGetsTheTimeThatTheStoreLeft(t *testing.T) {
	scenario(t, func(f *fixture) {
		spool := f.openSpool()
		f.route.Wait = 0
		f.upstream.play(ok)
		f.Spool = slowDisk{spool, 2 * time.Second}
		f.faults.loseAdmit.Store(true)
		f.Equal(Queued, f.post("slow", "").Result)

		f.Spool = slowDisk{spool, time.Hour}
		f.faults.loseAdmit.Store(true)
		began := time.Now()
		_, err := f.Accept(f.Context(), f.route, arrival("stuck", ""))
		f.ErrorIs(err, context.DeadlineExceeded)
		f.Less(time.Since(began), 3*time.Second)
	})
}

func TestTheSpoolOfARemovedRouteIsStillShown(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Spool = f.openSpool()
		removed := NewRoute("removed")
		_, err := f.spool(removed, *newEvent(removed, arrival("k", "")))
		f.NoError(err)
		routes, err := f.RouteStats(f.Context())
		f.NoError(err)
		f.Len(routes, 2)
		f.Equal("removed", routes[1].Name)
		f.EqualValues(1, routes[1].Spooled)
	})
}
