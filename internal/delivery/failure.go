package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// chore does the next step for an event that has failed. Each step is stored
// before the next is due, so a crash repeats a step and never skips one.
func (e *Engine) chore(r *Route, ev *event.Event) {
	defer e.keepLease(r, ev)()
	if ev.State == event.Triaging {
		e.judge(r, ev)
	} else {
		e.announce(r, ev)
	}
}

func (e *Engine) judge(r *Route, ev *event.Event) {
	last := ev.LastAttempt()
	failure := triage.Failure{Source: r.Name, Error: last.Error}
	if last.Status != 0 {
		failure.Status = strconv.Itoa(last.Status)
	}
	verdict := triage.Assess(context.Background(), e.Judge, failure)
	ev.State, ev.Progress.Verdict, ev.Progress.NoticeFailures = event.Dead, &verdict, 0
	if _, err := e.commit(r, next(r, ev, 0), nil); err != nil {
		e.logOvertaken(ev, err)
		return
	}
	e.Log.Error("dead letter", about(ev, zap.String("cause", string(ev.Cause)), zap.String("request_id", last.RequestID),
		zap.String("category", string(verdict.Category)), zap.Float64("confidence", verdict.Confidence))...)
	e.hub.tell(Answer{Result: Dead, ID: ev.ID})
}

// announce tells on_failure of a dead letter, for as long as it stays dead.
func (e *Engine) announce(r *Route, ev *event.Event) {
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
		Header: http.Header{"Content-Type": {"application/json"}, HeaderEventID: {string(ev.ID)}},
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
