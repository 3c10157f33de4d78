package monitor

import (
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func eventTo(path string) *event.Event {
	ev := workertest.Dead(time.Now().String())
	ev.Path = event.PathOf(path).Digest
	return ev
}

func TestASilenceAlertsOnceOverInstancesAndAgainWhenItEnds(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.Expect = []route.Expectation{{Within: 3 * time.Minute}, {Path: event.PathOf("/a"), Within: time.Minute}, {Path: event.PathOf("/b"), Within: time.Minute}}
		one, inbox := start(r, nil)
		other := &Monitor{Client: r.Client, Routes: r.Routes, Alerts: one.Alerts, Memory: new(Memory), Thresholds: DefaultThresholds()}
		r.Pool.Group.Go(other.Run)
		workertest.Pass(50 * time.Second)
		other.Meter().CountEvent(eventTo("/a"))
		r.Empty(inbox.Take())

		workertest.Pass(20 * time.Second)
		r.Equal("Route r: no event on /b for 1m", inbox.Alerts()[0].Title)
		r.Equal([]string{"silent"}, inbox.Take())
		r.Equal([]string{"no event on /b for 1m"}, other.Meter().Silent("r"))
		one.Meter().CountEvent(eventTo("/b"))
		workertest.Pass(10 * time.Second)
		r.Equal([]string{"silent ended"}, inbox.Take())

		workertest.Pass(3 * time.Minute)
		r.Equal([]string{"silent", "silent", "silent"}, inbox.Take())
	})
}

func TestAnEventThatNoInstanceToldOfIsNoSilence(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.Expect = []route.Expectation{{Path: event.PathOf("/a"), Within: time.Minute}}
		_, inbox := start(r, nil)
		workertest.Pass(50 * time.Second)
		r.Admit(eventTo("/a"))
		workertest.Pass(50 * time.Second)
		r.Admit(eventTo("/other"))
		r.Empty(inbox.Take())
		workertest.Pass(15 * time.Second)
		r.Equal([]string{"silent"}, inbox.Take())
	})
}
