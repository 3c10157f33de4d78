package storetest

import (
	"fmt"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// to returns an event whose key is its path and a number.
func (f *fixture) to(path string, n int) *event.Event {
	e := f.event(fmt.Sprint(path, n))
	e.Path, e.Request.URI = event.PathOf(path).Digest, path
	return e
}

// flood admits events for a path, and returns those that start.
func (f *fixture) flood(path string, from, to int) (started []*event.Event) {
	for n := from; n < to; n++ {
		if e := f.to(path, n); f.admit(e, true).Started {
			started = append(started, e)
		}
	}
	return started
}

func (f *fixture) succeedOn(path string) {
	f.move(f.flood(path, -1, 0)[0], event.Delivered, store.Change{Signal: retrypolicy.Healthy})
}

func (f *fixture) pausePath(path string, paused bool) {
	f.NoError(f.store.SetPaused(f.Context(), f.route, event.PathOf(path), paused))
}

var pathCases = map[string]func(*fixture){
	"an-amended-event-changes-its-path-and-keeps-its-turn": func(f *fixture) {
		f.pausePath("/old", true)
		first, other := f.to("/old", 1), f.to("/new", 2)
		f.admit(first, true)
		f.advance(time.Second)
		f.admit(other, false)
		f.advance(time.Second)
		f.Greater(f.stats().OldestDue, f.stats().OldestUnpaused)

		t := event.AmendTo(*first, event.Form{Request: other.Request, Body: []byte("longer than it was")}, other.Path, event.Decision{Action: event.Amend})
		t.Delay = -2 * time.Second
		_, err := f.store.Apply(f.Context(), f.limits, store.NewChange(t, time.Hour))
		f.NoError(err)
		f.Equal(t.Event.Size+other.Size, f.stats().Bytes)
		f.Zero(f.stats().PathTotals().Parked)
		jobs := f.lease().Jobs
		f.Len(jobs, 2)
		f.Equal(event.FormOf(t.Event), event.FormOf(jobs[0].Event))
		f.Equal(event.FormOf(first), event.FormOf(jobs[0].Event.AsReceived()))
	},

	"a-pace-spaces-attempts-until-it-is-taken-away": func(f *fixture) {
		f.NoError(f.store.SetPace(f.Context(), f.route, time.Second))
		f.Equal(time.Second, f.stats().Pace)
		f.Len(f.flood("/a", 0, 5), 1)
		f.Empty(f.lease().Jobs)
		f.advance(time.Second)
		f.Len(f.lease().Jobs, 1)
		f.NoError(f.store.SetPace(f.Context(), f.route, 0))
		f.Len(f.lease().Jobs, 3)
	},

	"a-path-alone-has-every-slot": func(f *fixture) {
		f.succeedOn("/only")
		f.Len(f.flood("/only", 0, 15), 10)
	},

	"paths-that-hang-leave-slots-for-others": func(f *fixture) {
		f.limits.Concurrency = 32
		f.succeedOn("/good")
		hanging := f.flood("/a", 0, 40)
		f.Len(hanging, 24)
		f.Len(f.flood("/b", 0, 40), 6)
		f.Len(f.flood("/c", 0, 40), 1)
		f.Len(f.flood("/good", 0, 1), 1)
		f.Empty(f.flood("/d", 0, 1), "concurrency holds")
		f.Equal(store.PathStats{Path: event.PathOf("/a"), Parked: 16}, f.stats().Paths[0])
		f.Positive(f.stats().OldestDue)

		f.advance(store.StallAfter)
		for _, e := range hanging {
			f.True(f.move(e, event.Pending, store.Change{Delay: time.Hour}).Scheduled)
		}
		leased := f.leased()
		f.Equal("/a24", leased[0])
		f.Contains(leased, "/d0")
	},

	"a-path-that-has-stalled-gets-less": func(f *fixture) {
		f.limits.Concurrency = 32
		f.succeedOn("/good")
		first := f.flood("/slow", 0, 2)
		f.advance(store.StallAfter)
		f.Len(f.flood("/slow", 2, 40), 14)
		f.move(first[0], event.Delivered, store.Change{Signal: retrypolicy.Healthy})
		f.Len(f.leased(), 9)
	},

	"runs-count-against-a-paths-share-of-max_running": func(f *fixture) {
		f.limits.MaxRunning = 8
		f.succeedOn("/good")
		for _, e := range f.flood("/slow", 0, 10) {
			e.Progress.Run.BusySince = f.now()
			f.move(e, event.Running, store.Change{Delay: event.Never, Signal: retrypolicy.Healthy})
		}
		f.Empty(f.leased())
		f.EqualValues(6, f.stats().Busy)
		f.Len(f.flood("/good", 0, 1), 1)
	},

	"a-new-path-gets-past-a-long-backlog": func(f *fixture) {
		f.limits.MaxPending = 2000
		hanging := f.flood("/hangs", 0, store.MaxParking+50)
		late := f.to("/new", 0)
		f.False(f.admit(late, true).Started)
		f.move(hanging[0], event.Pending, store.Change{Delay: time.Hour})
		f.Equal(store.Batch{}, f.lease(), "it has parked all that one call may")
		f.leaseOne(late)
	},

	"a-paths-breaker-is-its-own": func(f *fixture) {
		f.limits.Breaker = retrypolicy.Breaker{Threshold: 2, Cooldown: time.Minute}
		f.succeedOn("/good")
		for _, e := range f.flood("/bad", 0, 3) {
			f.move(e, event.Pending, store.Change{Signal: retrypolicy.Overloaded})
		}
		f.Empty(f.leased())
		f.True(f.admit(f.to("/bad", 3), true).Blocked)
		f.Len(f.flood("/good", 0, 2), 2)
		f.False(f.stats().BreakerOpen)
		f.Equal([]store.PathStats{{Path: event.PathOf("/bad"), BreakerOpen: true, Parked: 4}}, f.stats().Paths)

		f.limits.Lease = time.Hour
		f.advance(time.Minute)
		jobs := f.lease().Jobs
		f.Len(jobs, 1)
		f.True(jobs[0].Probe)
		f.move(jobs[0].Event, event.Delivered, store.Change{Signal: retrypolicy.Healthy})
		f.Len(f.leased(), 3)
		f.Empty(f.stats().Paths)
	},

	"many-overloaded-paths-open-the-routes-breaker": func(f *fixture) {
		f.limits.Breaker = retrypolicy.Breaker{Threshold: 3, Cooldown: time.Minute}
		for _, path := range []string{"/a", "/a", "/b", "/c"} {
			f.False(f.stats().BreakerOpen)
			f.move(f.flood(path, 0, 1)[0], event.Triaging, store.Change{Signal: retrypolicy.Overloaded, Forget: true})
		}
		f.True(f.admit(f.to("/d", 0), true).Blocked)
	},

	"a-probe-prefers-a-path-that-has-not-failed": func(f *fixture) {
		f.limits.Breaker = retrypolicy.Breaker{Threshold: 2, Cooldown: time.Minute}
		for _, e := range f.flood("/down", 0, 2) {
			f.move(e, event.Pending, store.Change{Signal: retrypolicy.Down})
		}
		f.flood("/down", 2, 2+store.ProbeCandidates)
		f.Empty(f.flood("/up", 0, 1))
		f.advance(retrypolicy.DownProbeInterval)
		f.Equal([]string{"/up0"}, f.leased())
	},

	"an-idle-paths-breaker-is-forgotten": func(f *fixture) {
		f.limits.Breaker = retrypolicy.Breaker{Threshold: 1, Cooldown: time.Minute}
		f.kill(f.started("k"), retrypolicy.CauseExhausted, event.KeepKey)
		f.move(f.flood("/gone", 0, 1)[0], event.Discarded, store.Change{Signal: retrypolicy.Overloaded})
		f.advance(store.PathMemory)
		f.lease()
		f.Len(f.stats().Paths, 1)
		f.advance(time.Minute + time.Second)
		f.lease()
		f.Empty(f.stats().Paths)
	},

	"a-paused-path-waits-alone": func(f *fixture) {
		f.admit(f.to("/a", 0), false)
		f.pausePath("/a", true)
		f.Empty(f.leased())
		f.True(f.admit(f.to("/a", 1), true).Blocked)
		f.Len(f.flood("/b", 0, 1), 1)
		f.Equal(store.Batch{Next: event.Never}, f.lease())
		f.Equal([]store.PathStats{{Path: event.PathOf("/a"), Paused: true, Parked: 2}}, f.stats().Paths)
		f.pausePath("/a", false)
		f.Equal([]string{"/a0", "/a1"}, f.leased())

		for n := range store.MaxPausedPaths {
			f.pausePath(fmt.Sprint("/", n), true)
		}
		f.pausePath("/0", true)
		f.ErrorIs(f.store.SetPaused(f.Context(), f.route, event.PathOf("/a"), true), store.ErrTooManyPaths)
	},
}
