package n8nrun

import (
	"time"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Settler asks n8n about a failed event before people are troubled with it.
type Settler struct {
	*Executions
	Deliverer *delivery.Deliverer
	Routes    route.Table
}

// Settle reports true if it has ended the event, or put off its triage, and stored that.
func (s Settler) Settle(r *route.Route, ev *event.Event) bool {
	if r.Reports && ev.AttemptCount == 0 && s.matchReport(r, ev) {
		return true
	}
	return s.mayHaveOne(r, ev) && s.hasRecovered(r, ev)
}

// hasRecovered covers a run that outlasted its last attempt, and may yet succeed.
// It also learns the cause of a failure, which a webhook's 500 doesn't give.
func (s Settler) hasRecovered(r *route.Route, ev *event.Event) bool {
	began := time.Now().UTC()
	x, err := s.lookUp(r, ev)
	switch {
	case err != nil:
		return false
	case x.State == n8n.StatusSuccess:
		ev.Record(event.Attempt{At: began, Via: event.Checked, Outcome: retrypolicy.Delivered, Execution: x.Execution})
		s.Deliverer.Finish(r, ev, checked(retrypolicy.Delivered, ""))
	case x.Unfinished() && s.Follows(r):
		ev.Record(event.Attempt{At: began, Via: event.Checked, Outcome: retrypolicy.Running, Execution: x.Execution})
		s.Deliverer.Follow(r, ev, checked(retrypolicy.Running, ""))
	case x.Unfinished() && time.Since(ev.Progress.Round.Since) < r.Policy.MaxAge:
		s.putOff(r, ev)
	default:
		return false
	}
	return true
}

// putOff looks again later, and the less often the longer the event has waited.
func (s Settler) putOff(r *route.Route, ev *event.Event) {
	s.Client.Save(r, event.Reschedule(*ev, min(max(time.Since(ev.Progress.Round.Since)/4, 500*time.Millisecond), 30*time.Second)))
}
