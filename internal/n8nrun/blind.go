package n8nrun

import (
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
)

// BlindSpot is something that hookguard has found it can't see on a route.
type BlindSpot struct{ Route, What, Fix string }

// BlindSpots are those that this process has met. They outlive reloads. The zero value is ready.
type BlindSpots struct {
	mu    sync.Mutex
	found map[BlindSpot]bool
}

func earlyAnswer(route string) BlindSpot {
	return BlindSpot{
		Route: route,
		What:  `n8n answers "Workflow was started" before it runs anything, so a run that then fails or is cut off still counts as delivered, with no retry and no alert`,
		Fix:   "Add the n8n option, with an API key, to the global hookguard block.",
	}
}

func noExecution(route string) BlindSpot {
	return BlindSpot{
		Route: route,
		What:  "events have counted as delivered though n8n has kept no execution of them, so a failure that it doesn't keep or show would pass too",
		Fix:   "Have n8n save failed and successful executions, and give the API key's owner access to the workflow. If the upstream is not this n8n, set resume off.",
	}
}

// note logs a blind spot the first time.
func (b *BlindSpots) note(spot BlindSpot, log *zap.Logger) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.found[spot] {
		return
	}
	if b.found == nil {
		b.found = map[BlindSpot]bool{}
	}
	b.found[spot] = true
	log.Warn(spot.What, zap.String("route", spot.Route), zap.String("fix", spot.Fix))
}

func (b *BlindSpots) all() []BlindSpot {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.found))
}

// BlindSpots returns those that still hold with this configuration, by route.
func (f *Follower) BlindSpots() (spots []BlindSpot) {
	found := f.Blind.all()
	for _, name := range slices.Sorted(maps.Keys(f.Routes)) {
		if r := f.Routes[name]; f.Follows(r) && slices.Contains(found, noExecution(name)) {
			spots = append(spots, noExecution(name))
		} else if f.unaware(r) && slices.Contains(found, earlyAnswer(name)) {
			spots = append(spots, earlyAnswer(name))
		}
	}
	return spots
}
