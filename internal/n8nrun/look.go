package n8nrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	// trustAbsence is how long after it was last seen an execution that n8n no longer has is taken for
	// an unsaved success. Later it may be a failure that was pruned.
	trustAbsence = time.Hour
	// maxSuspects bounds what an event stores of them.
	maxSuspects = 50
)

// look is one survey of n8n, and what follows from it for the busy events.
type look struct {
	*Follower
	*evidence
	// began is a time before the survey.
	began time.Time
	// changes are stored together at the end.
	changes []func()
}

// look gets events that were read before it asks n8n, so that n8n has had their requests.
func (f *Follower) look(ctx context.Context, busy []*event.Event, m *memory) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	m.forgetOld()
	var known, unknown []*event.Event
	since := time.Now()
	for _, ev := range busy {
		m.track(ev)
		if len(awaited(ev)) > 0 {
			known = append(known, ev)
			continue
		}
		unknown = append(unknown, ev)
		if _, sent := ev.LastRun(); sent.Before(since) {
			since = sent
		}
	}
	began := time.Now()
	survey, err := f.N8n.Survey(ctx, since)
	if err != nil {
		return err
	}
	if survey.Epoch != m.epoch {
		clear(m.tracks)
		m.epoch = survey.Epoch
	}
	l := &look{Follower: f, began: began, evidence: &evidence{ctx: ctx, mirror: f.N8n, survey: survey, memory: m}}
	for _, ev := range known {
		l.checkAwaited(ev)
	}
	if len(unknown) > 0 {
		l.gather()
		l.noticeMissed(busy)
		l.fixCeilings(unknown)
		// Every event takes the executions that carry its body before any has to guess.
		for _, ev := range slices.DeleteFunc(unknown, l.claimsOne) {
			l.eliminate(ev)
		}
	}
	inParallel(l.changes, func(change func()) { change() })
	return l.err
}

// awaitSuspects is for an event that is delivered only if all of some executions succeed.
func (l *look) awaitSuspects(ev *event.Event, suspects []n8n.Execution) {
	var failed []n8n.Execution
	var waiting []string
	for _, x := range suspects {
		switch {
		case x.State == n8n.StatusWaiting:
			waiting = append(waiting, x.Execution)
		case x.Unfinished():
			l.keep(ev, false)
			return
		case x.Failed():
			failed = append(failed, x)
		}
	}
	switch run := &ev.Progress.Run; {
	case len(failed) > 0:
		if slices.ContainsFunc(failed, func(x n8n.Execution) bool { return x.End == event.EndStopped }) {
			run.End = event.EndStopped
		}
		l.lose(ev, describeSuspects(failed))
	case len(waiting) > maxSuspects:
		l.keep(ev, false)
	case len(waiting) > 0:
		run.Suspects, run.BusySince = waiting, time.Time{}
		l.keep(ev, true)
	default:
		l.conclude(ev, checked(retrypolicy.Delivered, ""))
	}
}

// checkAwaited deals with an event whose execution, or whose suspects, are known.
func (l *look) checkAwaited(ev *event.Event) {
	var all []n8n.Execution
	for _, id := range awaited(ev) {
		number, _ := strconv.ParseInt(id, 10, 64) // any other id is asked for
		x, ok := l.current(id, number)
		switch {
		case !ok:
			return
		case x.State == n8n.StatusGone && unwatched(ev), x.State != n8n.StatusGone && !belongs(x, ev):
			l.lose(ev, fmt.Sprintf("n8n no longer has execution %s, which was not seen to end", id))
			return
		case x.State == n8n.StatusGone:
			l.Blind.Post(noExecution(ev.ID.Route()), l.Client.Log)
		case x.Failed():
			if x, ok = l.read(x); !ok {
				return
			}
		}
		all = append(all, x)
	}
	if ev.Progress.Run.Root == "" {
		l.awaitSuspects(ev, all)
	} else {
		l.settle(ev, all[0], false)
	}
}

// settle does what the event's own execution calls for.
func (l *look) settle(ev *event.Event, x n8n.Execution, changed bool) {
	switch {
	case x.State == n8n.StatusWaiting:
		ev.Progress.Run.BusySince = time.Time{}
		l.keep(ev, true)
	case x.Unfinished():
		l.keep(ev, changed)
	case x.Failed():
		l.changes = append(l.changes, func() { l.fail(ev, x) })
	default:
		l.conclude(ev, checked(retrypolicy.Delivered, ""))
	}
}

func (f *Follower) fail(ev *event.Event, x n8n.Execution) {
	r := f.Routes[ev.ID.Route()]
	whole, err := f.Client.Fetch(ev.ID, ev.Size, nil)
	if errors.Is(err, store.ErrNotFound) {
		return
	}
	if whole.NeedsQuarantine() {
		f.Damaged(r, store.Job{Event: whole})
		return
	}
	ev.Body = whole.Body
	noteFault(r, ev, x)
	f.Deliverer.Conclude(r, ev, f.failure(ev, describeEnd(x)))
}

// failure spends an attempt even on a run that is then sent again, or a workflow that crashes n8n would do so for ever.
func (f *Follower) failure(ev *event.Event, problem string) delivery.Outcome {
	r, run := f.Routes[ev.ID.Route()], ev.Progress.Run
	o := checked(retrypolicy.Interrupted, problem)
	if run.End == event.EndFailed || f.mayResend(r, ev) {
		o.Class = retrypolicy.Failed
	}
	o.Execution, o.Hopeless = run.Fault.Execution, f.hopeless(r, ev)
	return o
}

// lose is for a run whose end nobody can tell.
func (l *look) lose(ev *event.Event, problem string) {
	if run := &ev.Progress.Run; run.End == "" {
		run.End = event.EndUnknown
	}
	l.conclude(ev, l.failure(ev, problem))
}

func (l *look) conclude(ev *event.Event, o delivery.Outcome) {
	o.Execution = ev.Progress.Run.Fault.Execution
	l.changes = append(l.changes, func() { l.Deliverer.Conclude(l.Routes[ev.ID.Route()], ev, o) })
}

// keep leaves the event running.
func (l *look) keep(ev *event.Event, changed bool) {
	if renewSeen(ev) || changed {
		l.changes = append(l.changes, func() { l.Client.Save(l.Routes[ev.ID.Route()], event.Reschedule(*ev, event.Never)) })
	}
}

// renewSeen notes now and then that the event's execution has not ended, and reports whether it did.
func renewSeen(ev *event.Event) bool {
	run := &ev.Progress.Run
	if time.Since(run.SeenAt) < trustAbsence/2 {
		return false
	}
	run.SeenAt = time.Now().UTC()
	return true
}

func unwatched(ev *event.Event) bool { return time.Since(ev.Progress.Run.SeenAt) > trustAbsence }
