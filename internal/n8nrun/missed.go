package n8nrun

import (
	"fmt"
	"slices"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
)

// noticeMissed tells people of a failed execution whose event was delivered because n8n didn't show it in time.
// It makes no call to n8n, and so finds only those that fail while other events are followed.
func (l *look) noticeMissed(busy []*event.Event) {
	for id, x := range l.owned {
		seen := l.sighting(x)
		if !x.Failed() || seen.traced || slices.ContainsFunc(busy, func(ev *event.Event) bool { return ev.ID == id }) {
			continue
		}
		ev, found := l.followedOwner(l.Routes, x)
		if seen.traced = true; !found || ev.State != event.Delivered {
			continue
		}
		if run := ev.Progress.Run; run.Answered && run.Root == "" && x.Origin.Attempt == ev.Progress.PossibleRuns {
			l.API.Tell(fmt.Sprint(id, "/missed/", x.Execution), alert.Alert{
				Route: id.Route(), Workflow: x.Workflow, Cause: "failed_after_delivery", Title: "Route " + id.Route() + ": an event counted as delivered, and its run has failed",
				EventID: string(id), ExecutionID: x.Execution, Error: describeEnd(x), Hint: "n8n showed the execution too late. Retry it in n8n.",
			})
		}
	}
}
