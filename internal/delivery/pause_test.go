package delivery

import (
	"testing"
	"time"
)

// succeed returns an engine on a new store, into which the fixture's is to be moved.
func (f *fixture) succeed() *Engine {
	config := f.Config
	config.Former = f.hub
	return New(NewHub(openFile(f.T)), config)
}

func TestAStoreThatIsBeingMovedTakesNoPause(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.succeed()
		f.ErrorIs(f.SetPaused(f.Context(), "r", true), errMoving)
	})
}

func TestASenderDoesNotWaitLongForAPauseToBeCarried(t *testing.T) {
	scenario(t, func(f *fixture) {
		successor := f.succeed()
		f.True(f.hub.pausing.TryAcquire(1))
		began := time.Now()
		_, err := successor.Accept(f.Context(), f.route, arrival("k", ""))
		f.Error(err)
		f.Less(time.Since(began), 3*time.Second)
		successor.Stop()
		successor.Wait()
	})
}
