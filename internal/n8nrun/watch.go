package n8nrun

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// WatchAll in a list of workflows stands for every one.
const WatchAll = "all"

const (
	watchEvery = 2 * time.Second
	// The place is stored only now and then, since an older one just finds the same failures again.
	savePlaceEvery = 10 * time.Second
	// placeTTL outlasts the 14 days for which n8n keeps executions by default.
	placeTTL = 90 * 24 * time.Hour
	// maxOpen bounds the unfinished executions that are remembered. Past it the oldest go.
	maxOpen = 10_000
)

var placeKey = idempotency.Sum("watch place")

// place is how far the watch has come.
type place struct {
	// Start is when it was first configured. Of the executions that began before Since, only those in Open may yet fail.
	Start time.Time `json:"start"`
	Since time.Time `json:"since"`
	Open  []int64   `json:"open,omitzero"`
}

// Watcher makes an error report of each failed execution of some workflows. Of all instances, one does so at a time.
type Watcher struct {
	*Executions
	Receiver  *delivery.Receiver
	Routes    route.Table
	Workflows []string
}

// Run watches until the context ends.
func (w Watcher) Run(ctx context.Context) {
	if len(w.Workflows) == 0 {
		// A watch that is configured again later starts afresh.
		if stored, err := load(w.Client, placeKey); err == nil && stored != "" {
			_, _ = claim(w.Client, store.Swap{Key: placeKey, Old: stored}) // or else the next start does it
		}
		return
	}
	started := time.Now().UTC()
	for pause := time.Duration(0); worker.Sleep(ctx, pause); pause = watchEvery {
		lead(ctx, w.Client, idempotency.Sum("watcher"), func(ctx context.Context) { w.watch(ctx, started) })
	}
}

// watch returns if the store fails, or if another instance has moved the place.
func (w Watcher) watch(ctx context.Context, started time.Time) {
	stored, err := load(w.Client, placeKey)
	if err != nil {
		return
	}
	round := watchRound{Watcher: w, place: place{Start: started, Since: started}, memory: newMemory(), reported: map[string]bool{}}
	_ = json.Unmarshal([]byte(stored), &round.place) // a missing place starts now
	for saved := (time.Time{}); ; {
		if time.Since(saved) >= savePlaceEvery {
			encoded, _ := json.Marshal(round.place)
			if won, _ := claim(w.Client, store.Swap{Key: placeKey, Old: stored, New: string(encoded), TTL: placeTTL}); !won {
				return
			}
			stored, saved = string(encoded), time.Now()
		}
		if w.API.Note(round.advance(ctx)); !worker.Sleep(ctx, watchEvery) {
			return
		}
	}
}

type watchRound struct {
	Watcher
	place
	memory *memory
	// reported has the failures of the last survey that are dealt with.
	reported map[string]bool
	// turn is where in Open the next questions about waiting executions start.
	turn int
}

// advance moves the place on, unless a failure is left that could not be reported.
func (w *watchRound) advance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	began := time.Now().UTC()
	survey, err := w.N8n.Survey(ctx, w.Since)
	if err != nil {
		return err
	}
	w.memory.forgetOld()
	e := &evidence{ctx: ctx, mirror: w.N8n, survey: survey, memory: w.memory}
	open, reported, complete := map[int64]bool{}, map[string]bool{}, survey.Settled
	for _, x := range slices.Concat(w.askAfterOpen(e, open), survey.Executions) {
		name := x.Execution + "/" + x.Workflow
		switch {
		case !w.watches(x):
		case x.Unfinished():
			open[x.Number] = true
		case !x.Failed() || survey.EndedBefore(x, w.Start):
		case w.reported[name] || reported[name] || w.report(e, x):
			reported[name] = true
		default:
			complete, open[x.Number] = false, true
		}
	}
	w.reported, w.Open = reported, slices.Sorted(maps.Keys(open))
	if w.Open = w.Open[max(len(w.Open)-maxOpen, 0):]; complete {
		w.Since = began
	}
	return e.err
}

// askAfterOpen returns how some of the remembered executions stand that the survey doesn't tell of. It marks the rest as still open.
func (w *watchRound) askAfterOpen(e *evidence, open map[int64]bool) (asked []n8n.Execution) {
	for i := range w.Open {
		id := w.Open[(w.turn+i)%len(w.Open)]
		if x, listed := e.survey.Get(id); listed && x.State != n8n.StatusWaiting {
			continue
		}
		if len(asked) < waitingPage {
			if x, ok := e.current(strconv.FormatInt(id, 10), id); ok {
				asked = append(asked, x)
				continue
			}
		}
		open[id] = true
	}
	w.turn += waitingPage
	return asked
}

// watches leaves out the runs that a person starts in the editor, as an error workflow does.
func (w Watcher) watches(x n8n.Execution) bool {
	return x.Mode != "manual" && x.Mode != "evaluation" && (slices.Contains(w.Workflows, WatchAll) || slices.Contains(w.Workflows, x.Workflow))
}

// report reports whether the failure is dealt with.
func (w Watcher) report(e *evidence, listed n8n.Execution) bool {
	x, read := e.read(listed)
	if !read || x.Awaited || x.End == event.EndStopped {
		return read
	}
	if owner, found := w.followedOwner(w.Routes, x); found && hasInHand(owner, x) {
		return true
	}
	x.Error = cmp.Or(x.Error, describeEnd(x))
	_, err := AcceptReport(w.Receiver, w.Routes[ReportRoute], x.Fault, event.Request{})
	return err == nil
}

// hasInHand reports whether a followed event deals, or has dealt, with a failure of its run. A person's retry in n8n may be news to it.
func hasInHand(owner *event.Event, x n8n.Execution) bool {
	run := owner.Progress.Run
	if x.RetryOf == "" {
		return owner.State != event.Delivered || run.Root == x.Execution
	}
	return owner.State != event.Dead && !owner.State.Finished() || run.Fault.Execution == x.Execution
}
