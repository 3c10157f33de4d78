package n8nrun

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
)

const (
	// maxCalls bounds the questions about single executions in one look. The rest wait for the next.
	maxCalls = 64
	// readers is how many executions are read at a time.
	readers = 8
	// An execution is read once it has run for longRun, or for overtakenFor and that long after one that began with or after it succeeded.
	longRun, overtakenFor = 30 * time.Second, 2 * time.Second
	// together is how close two executions begin if one may hold up the other's event.
	together = 1500 * time.Millisecond
	// readTries is how often n8n may fail to give one execution before it counts as one that tells nothing.
	readTries = 3
)

// sighting is what the follower remembers of an execution.
type sighting struct {
	// first is when it was first seen in the state that it has now.
	first, last time.Time
	state       string
	failedReads int
	// traced is set once the event that a failed execution names has been looked at.
	traced bool
}

// evidence is what one survey, and a bounded number of further calls, tell of executions.
type evidence struct {
	ctx    context.Context
	mirror *n8n.Mirror
	survey *n8n.Survey
	memory *memory

	// requests are the executions that requests have started, newest first, and troubled those that are unfinished or failed.
	requests, troubled []n8n.Execution
	// owned has each event's newest execution among those that have been read.
	owned map[event.ID]n8n.Execution
	calls int
	// err is set once the API is out of use.
	err error
}

func (e *evidence) sighting(x n8n.Execution) *sighting {
	s := e.memory.executions[x.Execution]
	if s == nil || s.state != x.State {
		s = &sighting{first: time.Now(), state: x.State}
		e.memory.executions[x.Execution] = s
	}
	s.last = time.Now()
	return s
}

// gather reads the executions that have failed, wait, or hold others up.
func (e *evidence) gather() {
	// overtaken is when the newest began of those that ended well a while ago, and latest is how long the others took.
	var overtaken time.Time
	var latest []time.Duration
	for _, x := range e.survey.Executions {
		if x.Mode != n8n.ModeWebhook {
			continue
		}
		switch e.requests = append(e.requests, x); {
		case x.Unfinished() || x.Failed():
			e.troubled = append(e.troubled, x)
		case time.Since(e.sighting(x).first) < overtakenFor:
			latest = append(latest, x.StoppedAt.Sub(x.StartedAt))
		case x.StartedAt.After(overtaken):
			overtaken = x.StartedAt
		}
	}
	patience := overtakenFor
	if len(latest) > 0 {
		// On an n8n that is overloaded, all take long, and reads would only add to that.
		patience = max(patience, 3*slices.Min(latest))
	}
	var wanted []n8n.Execution
	for _, x := range slices.Backward(e.troubled) {
		age := time.Since(e.sighting(x).first)
		holdsUp := age >= patience && !overtaken.IsZero() && x.Began().Before(overtaken.Add(together))
		if x.Failed() || x.State == n8n.StatusWaiting || x.State == n8n.StatusRunning && age >= longRun || holdsUp {
			wanted = append(wanted, x)
		}
	}
	e.readAll(wanted)
	e.owned = map[event.ID]n8n.Execution{}
	for _, listed := range slices.Backward(e.requests) {
		if x, read := e.known(listed); read && x.Origin.Event != "" {
			e.owned[x.Origin.Event] = x
		}
	}
}

// known returns a listed execution with what has been read of it, without a call.
func (e *evidence) known(listed n8n.Execution) (n8n.Execution, bool) {
	if x, read := e.mirror.Known(listed); read {
		return x, true
	}
	if s := e.memory.executions[listed.Execution]; s == nil || s.state != listed.State || s.failedReads < readTries {
		return listed, false
	}
	if listed.Failed() {
		listed.End = event.EndUnknown
	}
	return listed, true
}

// read is known, with a call if it needs one and there is one left.
func (e *evidence) read(listed n8n.Execution) (n8n.Execution, bool) {
	e.readAll([]n8n.Execution{listed})
	return e.known(listed)
}

func (e *evidence) readAll(all []n8n.Execution) {
	var group errgroup.Group
	group.SetLimit(readers)
	errs := make([]error, len(all))
	for i, listed := range all {
		if _, read := e.known(listed); !read && e.mayCall() {
			group.Go(func() error {
				_, errs[i] = e.mirror.Read(e.ctx, listed)
				return nil
			})
		}
	}
	_ = group.Wait() // none fails
	for i, err := range errs {
		if err != nil && !e.outOfUse(err) {
			e.sighting(all[i]).failedReads++
		}
	}
}

// current returns how an execution stands now, also if the survey doesn't reach back to it.
func (e *evidence) current(id string, number int64) (n8n.Execution, bool) {
	if x, listed := e.survey.Get(number); listed && x.State != n8n.StatusWaiting {
		return x, true
	}
	if !e.mayCall() {
		return n8n.Execution{}, false
	}
	x, err := e.mirror.Peek(e.ctx, id)
	if errors.Is(err, n8n.ErrNotFound) {
		return n8n.Execution{State: n8n.StatusGone}, true
	}
	return x, !e.outOfUse(err) && err == nil
}

func (e *evidence) mayCall() bool {
	e.calls++
	return e.err == nil && e.calls <= maxCalls
}

// outOfUse reports whether an error is the API's, and not that of one execution.
func (e *evidence) outOfUse(err error) bool {
	if err != nil && (errors.Is(err, n8n.ErrNotDone) || e.ctx.Err() != nil) {
		e.err = err
	}
	return e.err != nil
}
