package delivery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// announce tells people and on_failure of a dead letter, for as long as it stays dead.
func (e *Engine) announce(r *Route, ev *event.Event) {
	if !ev.Progress.Alerted {
		death := fmt.Sprint(ev.ID, "/", ev.Progress.LastAction)
		_, _ = insist(e, ev.ID, nil, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, e.outbox.Add(ctx, death, e.alertFor(r, ev))
		})
		ev.Progress.Alerted = true
	}
	delay := store.Never
	if err := e.callOnFailure(r, ev); err != nil {
		ev.Progress.NoticeFailures++
		policy := r.Policy
		policy.Cap = max(policy.Cap, maxNoticeBackoff)
		delay = policy.Backoff(ev.Progress.NoticeFailures)
		e.Log.Warn("on_failure failed; will retry", about(ev, zap.Error(err), zap.Duration("retry_in", delay))...)
	}
	// If a person has replayed or discarded it meanwhile, nothing is left to do.
	_, _ = e.commit(r, next(r, ev, delay), nil)
}

// explanations completes "Route x: ..." for each cause, and says what to do about it.
var explanations = map[retrypolicy.Cause]struct{ what, hint string }{
	retrypolicy.CauseExhausted:   {"every attempt failed", "The event shows its path, its body and each answer. Fix the cause, then replay it."},
	retrypolicy.CauseMayHaveRun:  {"an attempt may have run", "Check how far it got before you replay it."},
	retrypolicy.CauseRejected:    {"the upstream rejected an event", "Its status says why: often a credential, a redirect or the body's form."},
	retrypolicy.CauseUnrouted:    {"n8n has no webhook at an event's path", "Publish the workflow, or correct the sender's URL."},
	retrypolicy.CauseUnavailable: {what: "the upstream was down for longer than max_age"},
	retrypolicy.CauseThrottled:   {what: "the upstream throttled for longer than max_age"},
	retrypolicy.CauseInterrupted: {"a run was cut off", "It can't be resumed. A replay of a webhook's event runs it from the start."},
	event.CauseWorkflowFailed:    {what: "an execution failed"},
	event.CauseConflict: {"an event came with a known key and another body, and was not delivered",
		"If every event has this key, the sender is passing n8n's own webhookId, which names the Webhook node and not the event: " +
			"point the route's key at the sender's event id, then replay."},
}

// Explain says in words what a cause means, and what to do about it.
func Explain(cause retrypolicy.Cause) (what, hint string) {
	return explanations[cause].what, explanations[cause].hint
}

func (e *Engine) alertFor(r *Route, ev *event.Event) alert.Alert {
	p, why, failure := &ev.Progress, explanations[ev.Cause], FailureOf(ev)
	a := alert.Alert{
		Route: r.Name, Cause: string(ev.Cause), Title: "Route " + r.Name + ": " + why.what, Hint: why.hint,
		Error: failure.Error, Verdict: p.Verdict, Tried: p.Tried,
		EventID: string(ev.ID), Key: redact.Line(ev.Key), ExecutionID: p.Run.Fault.Execution, Workflow: p.Run.Fault.Workflow,
		Replay: "caddy hookguard replay " + string(ev.ID), Link: e.consoleLink("event=" + string(ev.ID)),
	}
	if failure.Status != "" {
		a.Error = "status " + failure.Status + ": " + a.Error
	}
	if fault := p.Run.Fault; fault.Workflow != "" || r.Reports {
		a.Title = "Workflow " + cmp.Or(fault.WorkflowName, fault.Workflow, "(unnamed)") + ": " + why.what
		if fault.Node != "" {
			a.Title += " at node " + fault.Node
		}
	}
	if r.Reports {
		a.Key, a.Link = "", cmp.Or(a.Link, p.Run.Fault.URL)
		switch {
		case p.Run.Fault == event.Fault{}:
			a.Replay, a.Hint = "", "The report was empty. The error workflow should post the Error Trigger's item as it is."
		case p.Run.Root == "":
			a.Replay, a.Hint = "", "The report names no execution, so the workflow's trigger itself has failed."
		case e.N8n == nil:
			a.Replay = "run it again in n8n"
		}
	}
	return a
}

const maxNoticeBackoff = 10 * time.Minute

func (e *Engine) callOnFailure(r *Route, ev *event.Event) error {
	if r.OnFailure == nil {
		return nil
	}
	body, err := json.Marshal(ev.View())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), r.Timeout, errTimeout(r.Timeout))
	defer cancel()
	x := r.OnFailure.Send(ctx, event.Request{
		Method: http.MethodPost, Host: ev.Request.Host, URI: "/", Proto: "HTTP/1.1", RemoteAddr: "127.0.0.1:0",
		// No Hookguard-Event-Id: a handler in n8n would pass for the event's own execution.
		Header: http.Header{"Content-Type": {"application/json"}},
	}, body, maxInspected)
	if x.Reply == nil {
		return errors.New(redact.Text(x.Err.Error()))
	}
	// The handler may well be an n8n workflow, whose 200 and 500 can mislead here too.
	answer := retrypolicy.Response{Status: x.Reply.Status, Header: x.Reply.Header, Body: x.Reply.Body}
	if outcome := (retrypolicy.Classifier{}).Classify(answer, time.Now()); outcome.Class != retrypolicy.Delivered {
		return fmt.Errorf("%s, with status %d", outcome.Class, outcome.Status)
	}
	return nil
}
