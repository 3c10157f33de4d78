package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Notifier tells people, and then the route's on_failure, of a dead letter.
type Notifier struct {
	Client  *worker.Client
	Alerts  *alert.Alerter
	Notices *notice.Board
	// ConsoleURL is where alerts link to, or "".
	ConsoleURL string
	// CanResume means that the n8n option is set, without which an error report can't be replayed.
	CanResume bool
}

const (
	// After this many tries at storing an alert it goes out from memory, and is tried again after alertRetry.
	// That happens in a Cluster that has lost the shard with the alerts, but not the one with this route.
	alertTries = 3
	alertRetry = 30 * time.Second

	// maxKey is what an alert keeps of a key.
	maxKey = 128

	maxOnFailureBackoff = 10 * time.Minute
	// maxOnFailureReply is how much of on_failure's answer is read to classify it.
	maxOnFailureReply = 1 << 20
)

// Alert is the handler of event.AlertTask.
func (n *Notifier) Alert(r *route.Route, job store.Job) {
	ev := job.Event
	death, a := fmt.Sprint(ev.ID, "/", ev.Progress.LastAction), n.alertFor(r, ev)
	if ev.Cause == event.CauseCorrupt {
		death += "/corrupt" // it may have been a dead letter, with an alert, before
	}
	if ev.Cause == event.CauseConflict {
		n.explainConflict(r, ev, &a)
	}
	for try := 1; n.Client.Call(r.Name, func(ctx context.Context) error { return n.Alerts.Add(ctx, death, a) }) != nil; try++ {
		if try == alertTries {
			n.Alerts.AddUnstored(death, a)
			n.reschedule(r, ev, alertRetry)
			return
		}
		time.Sleep(time.Second)
	}
	ev.Progress.Alerted = true
	next := event.Never
	if r.OnFailure != nil {
		next = 0
	}
	if !n.reschedule(r, ev, next) {
		n.forgetIfErased(ev)
	}
}

// explainConflict compares now, while the history is likely to have the first event. Without it, people still have this body.
func (n *Notifier) explainConflict(r *route.Route, ev *event.Event, a *alert.Alert) {
	var first *event.Event
	_ = n.Client.CallWithin(store.TimeoutFor(ev.Size), r.Name, func(ctx context.Context) (err error) {
		first, err = firstWithKey(ctx, n.Client, ev)
		return err
	})
	p := &ev.Progress
	if p.Comparison = compare(first, ev); p.Links.Part.Count > 0 || p.Links.CopyOf != "" || ev.BodyGone() {
		return
	}
	p.Advice = advise(first, ev, p.Comparison)
	a.Hint = p.Advice
	// Each path gets its own line at once, but for those that a scanner has made up.
	if first == nil || !first.Unrouted {
		a.Path = ev.PathName()
		n.Notices.Post(notice.Notice{Route: r.Name, What: "an event to " + a.Path + " came with a known key and another body, and was not delivered", Fix: p.Advice}, n.Client.Log)
	}
}

// reschedule fails only if a person has decided on the event meanwhile.
func (n *Notifier) reschedule(r *route.Route, ev *event.Event, delay time.Duration) bool {
	_, err := n.Client.Commit(r, r.Change(event.Reschedule(*ev, delay)), nil)
	return err == nil
}

// forgetIfErased is for an alert that was stored after an erasure had looked for it.
func (n *Notifier) forgetIfErased(ev *event.Event) {
	if now, err := n.Client.Fetch(ev.ID, ev.Size, nil); err != nil || now.Progress.Erased {
		_ = n.Client.UntilAnswered(ev.ID, func(ctx context.Context) error { return n.Alerts.Forget(ctx, string(ev.ID)) }) // it has no refusal
	}
}

func (n *Notifier) alertFor(r *route.Route, ev *event.Event) alert.Alert {
	p, why, failure := &ev.Progress, explanations[ev.Cause], ev.Failure()
	a := alert.Alert{
		Route: r.Name, Cause: string(ev.Cause), Title: "Route " + r.Name + ": " + why.what, Hint: why.hint,
		Error: failure.Error, Verdict: p.Verdict, Tried: p.Tried,
		EventID: string(ev.ID), Key: redact.CutMiddle(redact.Line(ev.Key), maxKey), ExecutionID: p.Run.Fault.Execution, Workflow: p.Run.Fault.Workflow,
		Replay: "caddy hookguard replay " + string(ev.ID) + " --version " + ev.Version(), Link: consoleLink(n.ConsoleURL, "event="+string(ev.ID)),
	}
	if failure.Status != "" {
		a.Error = "status " + failure.Status + ": " + a.Error
	}
	if ev.Cause == event.CauseConflict && p.Links.Part.Count > 0 {
		a.Hint = "It is a part of a split. If it is a new event, point the route's key at an id within the element, then replay."
	}
	if last := ev.LastAttempt(); last.Unsure {
		a.Hint = "Copies of it are dropped. If the redirect came before the workflow, correct the route's upstream, then replay."
	} else if last.Overdue && last.Status == 0 {
		a.Hint = "Its workflow may still be running, and each attempt may have run. " + a.Hint + " If the workflow needs this long, set the route's timeout above that."
	}
	if last := ev.LastAttempt(); ev.Cause == retrypolicy.CauseRejected && (last.Status == http.StatusUnauthorized || last.Status == http.StatusForbidden) {
		a.Path, a.AnyPath = ev.PathName(), true
		a.Hint = "The webhook at this path refuses the event's credentials, and would refuse a replay. If its secret has changed, give the stored events the new one, " +
			"then replay them: caddy hookguard amend --route " + r.Name + " --path <path> --header '<name>: <secret>' (if header_up sets it, correct that instead)"
	}
	if n := len(p.Links.Members); n > 0 {
		a.Hint = strings.TrimSpace(fmt.Sprintf("It is a batch of %s. %s", countOf(n, "event", "events"), a.Hint))
	}
	if ev.HoldsGroup() {
		a.Hint = strings.TrimSpace("The later events of its group wait until it is replayed or discarded. " + a.Hint)
	}
	if ev.Damage.Unsendable() {
		a.Replay = ""
	}
	if ev.Cause == event.CauseCorrupt {
		return a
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
		case !n.CanResume:
			a.Replay = "run it again in n8n"
		}
	}
	return a
}

// OnFailure is the handler of event.OnFailureTask. It tries again for as long as the event stays dead.
func (n *Notifier) OnFailure(r *route.Route, job store.Job) {
	ev, delay := job.Event, event.Never
	if err := callOnFailure(r, ev); err != nil {
		ev.Progress.OnFailureErrors++
		policy := r.Policy
		policy.Cap = max(policy.Cap, maxOnFailureBackoff)
		delay = policy.Backoff(ev.Progress.OnFailureErrors)
		n.Client.Log.Warn("on_failure failed; will retry", worker.About(ev, zap.Error(err), zap.Duration("retry_in", delay))...)
	}
	n.reschedule(r, ev, delay)
}

func callOnFailure(r *route.Route, ev *event.Event) error {
	if r.OnFailure == nil {
		return nil
	}
	body, err := json.Marshal(r.View(ev))
	if err != nil {
		return err
	}
	ctx, cancel := r.WithTimeout()
	defer cancel()
	x := r.OnFailure.Send(ctx, event.Request{
		Method: http.MethodPost, Host: ev.Request.Host, URI: "/", Proto: "HTTP/1.1", RemoteAddr: "127.0.0.1:0",
		// No Hookguard-Event-Id: a handler in n8n would pass for the event's own execution.
		Header: http.Header{"Content-Type": {"application/json"}},
	}, body, &upstream.Call{Keep: maxOnFailureReply})
	if x.Reply == nil {
		return errors.New(redact.Text(x.Err.Error()))
	}
	// The handler may well be an n8n workflow, whose 200 and 500 can mislead here too.
	answer := retrypolicy.Response{Status: x.Reply.Status, Header: x.Reply.Header, Body: x.Reply.Body, RequestURI: "/"}
	if outcome := (retrypolicy.Classifier{}).Classify(answer, time.Now()); outcome.Class != retrypolicy.Delivered {
		return fmt.Errorf("%s, with status %d", outcome.Class, outcome.Status)
	}
	return nil
}
