package n8nrun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	fromTheTop = "A replay starts from the top: the whole published workflow runs again"
	savedDraft = "A resume loads the workflow as it is saved now, which is the draft and not the published version."
)

// resumable reports whether the event's newest execution was one that can be resumed, when it was last seen.
func resumable(ev *event.Event) bool {
	run := ev.Progress.Run
	// A dead letter of format 1 may have no End.
	return run.Root != "" && (run.End == event.EndFailed || run.End == "" && ev.Cause == retrypolicy.CauseExhausted)
}

// Plan says what a person's replay would do, by what is stored.
func (xs *Executions) Plan(r *route.Route, ev *event.Event) event.ReplayPlan {
	run := ev.Progress.Run
	top := func(says string) event.ReplayPlan { return event.ReplayPlan{Starts: event.StartTop, Says: says} }
	switch {
	case !r.Reports && ev.Progress.PossibleRuns == 0:
		return top("It has not run. A replay starts from the top.")
	case ev.Progress.StartsOver:
		return top("A replay starts from the top, as the request has been amended: whatever ran before runs again.")
	case !xs.mayHaveOne(r, ev) || ev.State == event.Delivered:
		return top("A replay starts from the top: the event is sent again, and whatever ran before runs again.")
	case resumable(ev) || r.Reports:
		at := ""
		if run.Fault.Node != "" {
			at = " at node " + run.Fault.Node
		}
		return event.ReplayPlan{Starts: event.StartResume, Says: fmt.Sprintf("A replay resumes execution %s%s. %s", run.Fault.Execution, at, savedDraft)}
	case run.End == event.EndUnknown:
		return top(fromTheTop + ", as n8n shows nothing to resume.")
	case run.End != "" || ev.Cause == retrypolicy.CauseInterrupted:
		return top(fromTheTop + ", as its execution can't be resumed.")
	}
	return event.ReplayPlan{Starts: event.StartUnknown, Says: "A replay resumes its execution if n8n shows a failed one, and otherwise starts from the top. " + savedDraft}
}

// planTimeout keeps a page from waiting for n8n.
const planTimeout = 2 * time.Second

// CheckPlan is Plan after asking n8n whether it still has the execution.
func (xs *Executions) CheckPlan(ctx context.Context, r *route.Route, ev *event.Event) event.ReplayPlan {
	plan, id := xs.Plan(r, ev), ev.Progress.Run.Fault.Execution
	if plan.Starts != event.StartResume || r.Reports {
		return plan
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if _, err := xs.peek(ctx, ev, id); errors.Is(err, n8n.ErrNotFound) {
		return event.ReplayPlan{Starts: event.StartTop, NeedsFromTop: true, Says: fmt.Sprintf("%s, as n8n no longer has execution %s.", fromTheTop, id)}
	}
	if problem := xs.missingNode(ctx, ev); problem != "" {
		return event.ReplayPlan{Starts: event.StartTop, NeedsFromTop: true, Says: fmt.Sprintf("%s, as %s.", fromTheTop, problem)}
	}
	return plan
}

// missingNode says why n8n would fail a resume with the saved workflow, which would spend the execution's only one.
func (xs *Executions) missingNode(ctx context.Context, ev *event.Event) string {
	if fault := ev.Progress.Run.Fault; xs.N8n.LacksNode(ctx, fault.Workflow, fault.Node) {
		return fmt.Sprintf("the saved workflow has no node %q to resume at. To resume, give the node that name again", fault.Node)
	}
	return ""
}
