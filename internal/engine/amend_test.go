package engine

import (
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/pause"
)

func (f *fixture) amendBody(id event.ID, body string) error {
	_, err := f.engine().Operator.Amend(f.Context(), id, operator.Amendment{Body: []byte(body)}, event.Decision{Action: event.Amend}, false)
	return err
}

// failsOn has the runs of one body end in a way, and all others succeed.
func failsOn(s *n8ntest.Server, body string, how run) {
	s.Set(func(s *n8ntest.Settings) {
		s.Plan = func(sent string, _ int) run { return map[string]run{body: how}[sent] }
	})
}

func TestAnAmendedLetterIsSentAndNotResumed(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		failsOn(s, "bad", n8ntest.TypeError)
		id := f.post("k", "bad").ID
		pass(time.Minute)
		f.Equal(event.StartResume, f.plan(id).Starts)
		f.NoError(f.amendBody(id, "good"))
		pass(time.Hour)
		f.Equal(event.StartTop, f.plan(id).Starts)
		f.Equal([]string{"workflow_failed"}, f.inbox.Take())
		f.replay(id, event.Decision{}, false)
		f.Equal(event.Delivered, f.get(id).State)
		f.Equal([]count{{Sent: 1}, {Sent: 1, Succeeded: 1}}, []count{s.Count("bad"), s.Count("good")})
	})
}

func TestAPendingEventIsAmendedOnlyOnceItsRunIsKnownToHaveEnded(t *testing.T) {
	for name, first := range map[string]run{"has failed": n8ntest.Overloaded, "outlasts its timeout": {Status: 200, Takes: 10 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.route.Policy.Base, f.route.Policy.Cap = time.Minute, time.Minute
				s := f.stage()
				failsOn(s, "bad", first)
				id := f.post("k", "bad").ID
				pass(time.Second)
				f.pause(pause.Order{Routes: own})
				pass(2 * time.Minute)
				f.Equal(event.Pending, f.get(id).State)
				err, want := f.amendBody(id, "good"), []count{{Sent: 1}, {Sent: 1, Succeeded: 1}}
				if first.Takes > 0 {
					f.ErrorContains(err, "may still be running")
					want = []count{{Sent: 1, Succeeded: 1}, {}}
				}
				f.resume(pause.Order{Routes: own})
				pass(time.Hour)
				f.Equal(want, []count{s.Count("bad"), s.Count("good")})
			})
		})
	}
}
