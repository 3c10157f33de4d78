package engine

import (
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

var own, both = []string{"r"}, []string{"other", "r"}

// withTwoRoutes starts the engine with a second route to the same upstream, and a short backlog_age.
func (f *fixture) withTwoRoutes() *workertest.Inbox {
	f.upstream.Play(ok)
	other := route.New("other")
	other.Upstream, other.Wait = f.upstream, 0
	return f.listen(func(c *Config) {
		c.Routes = route.Table{"r": f.route, "other": other}
		c.Thresholds.BacklogAge, c.Thresholds.For = 10*time.Second, 0
	})
}

func (f *fixture) pause(o pause.Order) {
	_, err := f.engine().Pauses.Pause(f.Context(), o)
	f.NoError(err)
}

func (f *fixture) resume(o pause.Order) { f.NoError(f.engine().Pauses.Resume(f.Context(), o)) }

func (f *fixture) fill(name string, events int) {
	for i := range events {
		_, err := f.engine().Receiver.Accept(f.Context(), f.Routes[name], arrival(strconv.Itoa(i), ""))
		f.NoError(err)
	}
}

func TestATimedPauseEndsQuietlyAndItsRoutesShareTheRate(t *testing.T) {
	scenario(t, func(f *fixture) {
		box := f.withTwoRoutes()
		defer f.startAnother()()
		f.pause(pause.Order{Routes: both, For: time.Minute, Rate: 2})
		f.pause(pause.Order{Routes: both, For: 10 * time.Minute})
		f.fill("r", 100)
		f.fill("other", 20)
		pass(10*time.Minute - time.Second)
		f.Zero(f.upstream.Count())
		pass(11 * time.Second)
		f.InDelta(20, f.upstream.Count(), 4)
		// The one that is left has the whole rate.
		pass(40 * time.Second)
		f.InDelta(98, f.upstream.Count(), 6)
		f.Empty(box.Take())
		pass(10 * time.Minute)
		f.Equal(120, f.upstream.Count())
		f.Equal([]string{"drained"}, box.Take())
		f.Zero(f.stats().Pace)
	})
}

func TestNoMessageSaysThatABacklogIsGoneWhileTheUpstreamIsDown(t *testing.T) {
	scenario(t, func(f *fixture) {
		box := f.withTwoRoutes()
		f.upstream.Play(refuse)
		f.pause(pause.Order{Routes: own, For: time.Minute})
		f.fill("r", 2)
		pass(5 * time.Minute)
		f.NotContains(box.Take(), "drained")
		f.upstream.Play(ok)
		pass(2 * time.Minute)
		f.Contains(box.Take(), "drained")
	})
}

func TestAPauseUntilFurtherNoticeReplacesATimedOneAndAlerts(t *testing.T) {
	scenario(t, func(f *fixture) {
		box := f.withTwoRoutes()
		f.pause(pause.Order{Routes: own, For: time.Minute})
		f.pause(pause.Order{Routes: own})
		f.pause(pause.Order{Routes: own, Path: event.PathOf("/elsewhere"), For: time.Hour})
		f.fill("r", 1)
		pass(5 * time.Minute)
		f.Zero(f.upstream.Count())
		f.Equal([]string{"backlog_age"}, box.Take())
	})
}

func TestOnePausesRateIsNotAnotherRoutesAndOutlastsAPathsPause(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withTwoRoutes()
		f.pause(pause.Order{Routes: own, For: time.Hour, Rate: 1})
		f.pause(pause.Order{Routes: []string{"other"}})
		f.fill("r", 50)
		f.fill("other", 50)
		f.resume(pause.Order{Routes: both, All: true})
		f.pause(pause.Order{Routes: own, Path: event.PathOf("/elsewhere"), For: 5 * time.Second})
		pass(20 * time.Second)
		f.InDelta(50+20, f.upstream.Count(), 1)
		f.resume(pause.Order{Routes: own})
		pass(time.Second)
		f.Equal(100, f.upstream.Count())
	})
}

func TestAPauseThatADyingInstanceUndidIsPutBack(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withTwoRoutes()
		f.pause(pause.Order{Routes: own})
		f.NoError(f.faults.SetPaused(f.Context(), "r", event.Path{}, false))
		f.NoError(f.faults.SetPace(f.Context(), "other", time.Hour))
		pass(3 * time.Second)
		f.True(f.stats().Paused)
		f.fill("other", 3)
		pass(time.Second)
		f.Equal(3, f.upstream.Count(), "a pace that no plan has is taken away")
	})
}

func TestALineThatStandsStillIsNoBacklog(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Limits.Gather = store.Gathering{Quiet: time.Second, MaxWait: time.Second, MaxEvents: 10, MaxBytes: 1 << 20}
		box := f.withTwoRoutes()
		for i, gathers := range []bool{true, true, false} {
			a := arrival(strconv.Itoa(i), "")
			a.Hold, a.Turn = i == 0, event.Turn{Group: idempotency.Sum("g"), Gathers: gathers}
			_, err := f.engine().Receiver.Accept(f.Context(), f.route, a)
			f.NoError(err)
		}
		f.resume(pause.Order{Routes: own, Rate: 0.1})
		pass(time.Minute)
		f.Equal([]string{"drained"}, box.Take())
		f.Zero(f.stats().Pace)
	})
}
