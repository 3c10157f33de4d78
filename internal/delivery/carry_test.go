package delivery

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
)

func TestLargeEventsInHandAreBounded(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(step{status: 200, takes: 10*time.Second + time.Millisecond})
		f.Start()
		const size, atOnce = 16 << 20, maxCarried / (16 << 20)
		for i := range 2*atOnce + 1 {
			ev := newEvent(f.route, arrival(fmt.Sprint(i), ""))
			ev.Size = size
			_, err := f.admit(f.route, ev, true)
			f.NoError(err)
		}
		for _, started := range []int{atOnce, 2 * atOnce, 2*atOnce + 1} {
			pass(0)
			f.Equal(started, f.upstream.count())
			pass(10*time.Second + time.Millisecond)
		}
		stats, err := f.store.Stats(f.Context(), f.route.Name)
		f.NoError(err)
		f.Zero(stats.Undelivered() + stats.States[event.Dead])
		f.Zero(f.hub.queue(f.route.Name).carried.Load())
	})
}
