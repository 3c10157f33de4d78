package delivery

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Reminders keep dead letters and held events from being forgotten.
type Reminders struct {
	Owner                string
	Every, EscalateAfter time.Duration
	// Fallback hears of escalations, beside the usual channels.
	Fallback []alert.Channel
}

// reminded holds when the queue last got a digest, or began to fill, and when it was last escalated.
type reminded struct {
	Digest     time.Time `json:"digest,omitzero"`
	Escalation time.Time `json:"escalation,omitzero"`
}

var remindedKey = idempotency.Sum("reminded")

func (e *Engine) remind(routes []RouteStats) {
	if e.Reminders == nil {
		return
	}
	// After a failure the next round starts over. An alert's id keeps it from going out twice.
	_, _ = call(e, "", func(ctx context.Context) (reminded, error) {
		waiting, stale, err := e.reviewQueue(ctx, routes)
		if err != nil {
			return reminded{}, err
		}
		return store.Update(ctx, e.store, remindedKey, 2*e.Reminders.Every+time.Hour, func(last *reminded) bool {
			before := *last
			e.sendReminders(ctx, last, waiting, stale)
			return *last != before
		})
	})
}

func (e *Engine) reviewQueue(ctx context.Context, routes []RouteStats) (waiting []string, stale bool, err error) {
	staleBefore := event.FirstSerial(time.Now().Add(-e.Reminders.EscalateAfter))
	for _, r := range routes {
		for _, state := range []event.State{event.Dead, event.Held} {
			if r.States[state] == 0 {
				continue
			}
			waiting = append(waiting, fmt.Sprintf("%d %s on %s", r.States[state], state, r.Name))
			old, err := e.store.List(ctx, store.Query{Route: r.Name, State: state, Before: staleBefore, Limit: 1})
			if err != nil {
				return nil, false, err
			}
			stale = stale || len(old) > 0
		}
	}
	return waiting, stale, nil
}

func (e *Engine) sendReminders(ctx context.Context, last *reminded, waiting []string, stale bool) {
	rules, now := e.Reminders, time.Now().UTC()
	if len(waiting) == 0 {
		*last = reminded{}
		return
	}
	if last.Digest.IsZero() {
		last.Digest = now
		return
	}
	a := alert.Alert{Cause: "review_digest", Title: "Events are waiting for review", Hint: strings.Join(waiting, ", ") + ".", Link: e.consoleLink("view=review")}
	if rules.Owner != "" {
		a.Title += " by " + rules.Owner
	}
	if now.Sub(last.Digest) >= rules.Every && e.outbox.Add(ctx, fmt.Sprint(a.Cause, last.Digest), a) == nil {
		last.Digest = now
	}
	if stale && now.Sub(last.Escalation) >= rules.Every {
		a.Cause, a.Title = "review_escalation", fmt.Sprintf("%s, some for over %s", a.Title, rules.EscalateAfter)
		id := fmt.Sprint(a.Cause, last.Digest, last.Escalation)
		if e.outbox.Add(ctx, id, a) == nil && e.fallback.Add(ctx, id, a) == nil {
			last.Escalation = now
		}
	}
}

// consoleLink returns the address of a page of the console, or "".
func (e *Engine) consoleLink(query string) string {
	if e.ConsoleURL == "" {
		return ""
	}
	return e.ConsoleURL + "?" + query
}
