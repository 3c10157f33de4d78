package n8nrun

import (
	"slices"

	"github.com/hookguard/hookguard/internal/notice"
)

func earlyAnswer(route string) notice.Notice {
	return notice.Notice{
		Route: route,
		What:  `n8n answers "Workflow was started" before it runs anything, so a run that then fails or is cut off still counts as delivered, with no retry and no alert`,
		Fix:   "Add the n8n option, with an API key, to the global hookguard block.",
	}
}

func noExecution(route string) notice.Notice {
	return notice.Notice{
		Route: route,
		What:  "events have counted as delivered though n8n has kept no execution of them, so a failure that it doesn't keep or show would pass too",
		Fix:   "Have n8n save failed and successful executions, and give the API key's owner access to the workflow. If the upstream is not this n8n, set resume off.",
	}
}

// BlindSpots returns what hookguard has found it can't see, and still can't with this configuration, by route.
func (f *Follower) BlindSpots() (spots []notice.Notice) {
	for _, name := range f.Routes.Names() {
		found := f.Blind.Of(name)
		if r := f.Routes[name]; f.Follows(r) && slices.Contains(found, noExecution(name)) {
			spots = append(spots, noExecution(name))
		} else if f.unaware(r) && slices.Contains(found, earlyAnswer(name)) {
			spots = append(spots, earlyAnswer(name))
		}
	}
	return spots
}
