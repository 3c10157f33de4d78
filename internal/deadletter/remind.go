package deadletter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// Reminders keep dead letters and held events from being forgotten.
type Reminders struct {
	Owner                string
	Every, EscalateAfter time.Duration
	// Fallback hears of escalations, beside the usual channels.
	Fallback []alert.Channel
}

// Reminder sends the reminders.
type Reminder struct {
	Reminders
	Client *worker.Client
	Alerts *alert.Alerter
	// Escalations has the channels of Fallback.
	Escalations *alert.Outbox
	// Audiences are those of both kinds of channel. Each is reminded of its own routes, at its own times.
	Audiences  []alert.Audience
	ConsoleURL string
}

// reminded holds when the queue last got a digest, or began to fill, and when it was last escalated.
type reminded struct {
	Digest     time.Time `json:"digest,omitzero"`
	Escalation time.Time `json:"escalation,omitzero"`
}

// Remind sends what is due, given the figures of all routes.
func (r *Reminder) Remind(routes map[string]store.Stats) {
	for _, to := range r.Audiences {
		// After a failure the next round starts over. An alert's id keeps it from going out twice.
		if r.Client.Call("", func(ctx context.Context) error { return r.remind(ctx, to, routes) }) != nil {
			return
		}
	}
}

func (r *Reminder) remind(ctx context.Context, to alert.Audience, routes map[string]store.Stats) error {
	waiting, stale, err := r.reviewQueue(ctx, to, routes)
	if err != nil {
		return err
	}
	_, err = store.Update(ctx, r.Client, idempotency.Sum("reminded"+to.ID), 2*r.Every+time.Hour, func(last *reminded) bool {
		before := *last
		r.sendReminders(ctx, to, last, waiting, stale)
		return *last != before
	})
	return err
}

func (r *Reminder) reviewQueue(ctx context.Context, to alert.Audience, routes map[string]store.Stats) (waiting []string, stale bool, err error) {
	staleBefore := event.FirstSerial(time.Now().Add(-r.EscalateAfter))
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		for _, state := range []event.State{event.Dead, event.Held} {
			if routes[name].States[state] == 0 || !to.Routes.Has(name) {
				continue
			}
			waiting = append(waiting, fmt.Sprintf("%d %s on %s", routes[name].States[state], state, name))
			old, err := r.Client.List(ctx, store.Query{Route: name, State: state, Before: staleBefore, Limit: 1})
			if err != nil {
				return nil, false, err
			}
			stale = stale || len(old) > 0
		}
	}
	return waiting, stale, nil
}

func (r *Reminder) sendReminders(ctx context.Context, to alert.Audience, last *reminded, waiting []string, stale bool) {
	now := time.Now().UTC()
	if len(waiting) == 0 {
		*last = reminded{}
		return
	}
	if last.Digest.IsZero() {
		last.Digest = now
		return
	}
	a := alert.Alert{Cause: "review_digest", Title: "Events are waiting for review", Hint: strings.Join(waiting, ", ") + ".", Link: consoleLink(r.ConsoleURL, "view=review")}
	if r.Owner != "" {
		a.Title += " by " + r.Owner
	}
	if now.Sub(last.Digest) >= r.Every && r.Alerts.AddFor(ctx, to, fmt.Sprint(a.Cause, last.Digest), a) == nil {
		last.Digest = now
	}
	if stale && now.Sub(last.Escalation) >= r.Every {
		a.Cause, a.Title = "review_escalation", fmt.Sprintf("%s, some for over %s", a.Title, r.EscalateAfter)
		id := fmt.Sprint(a.Cause, last.Digest, last.Escalation)
		if r.Alerts.AddFor(ctx, to, id, a) == nil && r.Escalations.AddFor(ctx, to, id, a) == nil {
			last.Escalation = now
		}
	}
}
