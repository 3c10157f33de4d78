package report

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// unreliable runs a hook before each write, and loses the reply if that says so.
type unreliable struct {
	store.Records
	loses func() bool
}

func (u unreliable) Swap(ctx context.Context, s store.Swap) (string, error) {
	lost := u.loses()
	stored, err := u.Records.Swap(ctx, s)
	if lost {
		return "", errors.New("lost")
	}
	return stored, err
}

func rowOf(r *workertest.Rig, since, until time.Time) Row {
	report, err := Read(r.Context(), r.Client, []string{"r"}, since, until)
	r.NoError(err)
	return report.Routes[0]
}

func TestEachCountIsWrittenOnce(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var a, b Tally
		a.Count("r", Counts{Received: 1})
		b.Count("r", Counts{Received: 1})
		// The other instance makes an equal change in between.
		r.NoError(a.Flush(r.Context(), unreliable{r.Client, func() bool { return b.Flush(r.Context(), r.Client) != nil }}))

		a.Count("r", Counts{Received: 10})
		r.Error(a.Flush(r.Context(), unreliable{r.Client, func() bool { return true }}))
		a.Count("r", Counts{Received: 100})
		r.NoError(a.Flush(r.Context(), r.Client))
		r.EqualValues(112, rowOf(r, time.Now(), time.Now().Add(time.Second)).Received)
	})
}

func TestDaysAreKeptApartAndFor400Days(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var tally Tally
		midnight := startOf(dayOf(time.Now()) + 1)
		time.Sleep(time.Until(midnight) - time.Second)
		tally.Count("r", Counts{Dead: 1})
		time.Sleep(time.Second)
		tally.Count("r", Counts{Dead: 2})
		r.NoError(tally.Flush(r.Context(), r.Client))
		r.EqualValues(1, rowOf(r, time.Time{}, midnight).Dead)
		r.EqualValues(2, rowOf(r, midnight.Add(time.Hour), midnight.Add(2*time.Hour)).Dead)
		time.Sleep(KeptDays*oneDay - time.Second)
		r.EqualValues(3, rowOf(r, time.Time{}, time.Now()).Dead)
		time.Sleep(2 * time.Second)
		r.EqualValues(2, rowOf(r, time.Time{}, time.Now()).Dead)
	})
}

func TestTimesAreRightToFivePercent(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var tally Tally
		for n := 1; n <= 1000; n++ {
			ev := workertest.NewEvent("k")
			ev.ReceivedAt = time.Now().Add(-time.Duration(n) * time.Second)
			tally.CountEnd(r.Route.Change(event.Deliver(*ev)), store.Applied{})
		}
		r.NoError(tally.Flush(r.Context(), r.Client))
		row := rowOf(r, time.Now(), time.Now().Add(time.Second))
		r.InEpsilon(500, *row.MedianSeconds, 0.05)
		r.InEpsilon(950, *row.P95Seconds, 0.05)
	})
}

func TestAStoredDayStaysReadable(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		const stored = `{"received":1,"duplicates":2,"ignored":3,"refused":4,"delivered":5,"retried":6,"dead":7,"rejected":8,"times":{"80":5},"writes":[{"by":"A","nth":1}]}`
		// Simulated time begins on 2000-01-01.
		_, err := r.Client.Swap(r.Context(), store.Swap{Key: idempotency.Sum("totals", "r", "10957"), New: stored, TTL: time.Hour})
		r.NoError(err)
		r.Equal(Row{"r", Counts{1, 2, 3, 4, 5, 6, 7, 8}, new(1.024), new(1.024)}, rowOf(r, time.Now(), time.Now().Add(time.Second)))
	})
}
