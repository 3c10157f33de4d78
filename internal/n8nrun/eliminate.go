package n8nrun

import (
	"slices"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/retrypolicy"
)

// n8n's answer names no execution, and its lists name no request. So an event is delivered by elimination:
// its execution is among those that n8n had soon after it answered, and once none of them that is unfinished
// or failed can be the event's, it has succeeded. Only those that fail or hold this up have their data read.

func (l *look) windowOf(ev *event.Event) n8n.Window {
	last, sent := ev.LastRun()
	return l.survey.Window(sent, last.Ended())
}

// claimsOne reports whether an execution that has been read is the event's, and then deals with it.
func (l *look) claimsOne(ev *event.Event) bool {
	x, found := l.owned[ev.ID]
	if found = found && firstOrigin(ev).Includes(x.Origin); !found {
		x, found = l.byContent(ev, l.troubled)
	}
	if found {
		l.adopt(ev, x)
	}
	return found
}

// byContent finds the execution of an app trigger by the event's body.
func (l *look) byContent(ev *event.Event, among []n8n.Execution) (n8n.Execution, bool) {
	t, window := l.memory.track(ev), l.windowOf(ev)
	for _, listed := range slices.Backward(among) {
		x, read := l.known(listed)
		if !read || !x.AppTrigger() || !x.MayServe(ev.Request.URI) || !window.Holds(x) {
			continue
		}
		if t.items == nil {
			whole, err := l.Client.Fetch(ev.ID, ev.Size, nil)
			if err != nil {
				break
			}
			t.items = new(itemsOf(whole))
		}
		if x.Carries(*t.items) {
			return x, true
		}
	}
	return n8n.Execution{}, false
}

func (l *look) adopt(ev *event.Event, x n8n.Execution) {
	l.mirror.Attribute(x, n8n.Origin{Event: ev.ID, Attempt: ev.Progress.PossibleRuns})
	noteRoot(ev, x)
	ev.Progress.Run.Fault = event.Fault{Execution: x.Execution, Workflow: x.Workflow, WorkflowName: x.WorkflowName}
	l.settle(ev, x, true)
}

// eliminate deals with an event of which no execution is known.
func (l *look) eliminate(ev *event.Event) {
	t, window := l.memory.track(ev), l.windowOf(ev)
	if !t.fixed {
		return
	}
	var suspects []n8n.Execution
	for _, listed := range l.troubled {
		if listed.Number > t.ceiling || !window.Wide().Holds(listed) {
			continue
		}
		x, read := l.known(listed)
		if !read {
			return
		}
		if firstOrigin(ev).Includes(x.Origin) {
			// Another caller has read it since this look began.
			l.adopt(ev, x)
			return
		}
		if x.State != n8n.StatusGone && x.State != n8n.StatusSuccess && x.MayServe(ev.Request.URI) && window.Holds(x) {
			suspects = append(suspects, x)
		}
	}
	if len(suspects) > 0 || !l.survey.Whole && (l.survey.CutShort || unwatched(ev)) {
		l.resolveDoubt(ev, t, suspects)
		return
	}
	if t.untraced {
		l.mirror.Forgo(ev.LastAttempt().At)
		l.Blind.Post(noExecution(ev.ID.Route()), l.Client.Log)
	}
	l.conclude(ev, checked(retrypolicy.Delivered, ""))
}

// resolveDoubt reads the successes around an event, if one that failed or was pruned could as well be its own.
func (l *look) resolveDoubt(ev *event.Event, t *track, suspects []n8n.Execution) {
	window := l.windowOf(ev)
	var rivals []n8n.Execution
	for _, listed := range slices.Backward(l.requests) {
		if listed.State != n8n.StatusSuccess || listed.Number > t.ceiling || !window.Holds(listed) {
			continue
		}
		x, read := l.read(listed)
		switch {
		case !read:
			return
		case firstOrigin(ev).Includes(x.Origin):
			l.adopt(ev, x)
			return
		case x.CreatedAt.After(window.Wide().End()):
			// The rest are later still.
			t.ceiling = x.Number
		case x.MayServe(ev.Request.URI) && window.Holds(x):
			rivals = append(rivals, x)
		}
	}
	if x, found := l.byContent(ev, rivals); found {
		l.adopt(ev, x)
		return
	}
	switch {
	case len(suspects) == 0:
		l.lose(ev, "its run could not be followed for a long time, and n8n shows no execution: "+whyAbsent)
	case l.survey.Whole && len(suspects) == 1 && len(rivals) == 0:
		l.adopt(ev, suspects[0])
	default:
		sameWorkflow := !slices.ContainsFunc(slices.Concat(suspects, rivals), func(x n8n.Execution) bool { return x.Workflow != suspects[0].Workflow })
		if l.survey.Whole && sameWorkflow {
			ev.Progress.Run.Fault = event.Fault{Workflow: suspects[0].Workflow, WorkflowName: suspects[0].WorkflowName}
		}
		l.awaitSuspects(ev, suspects)
	}
}
