package n8nrun

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/worker"
)

// Health alerts while n8n's API can't be used, since no run is followed or resumed then.
type Health struct {
	Client *worker.Client
	Alerts *alert.Alerter
	// Patience is how long the API may fail before people are told, which a restart of n8n shouldn't fill.
	Patience time.Duration

	mu           sync.Mutex
	failingSince time.Time
	// told spares the store a read for each call to n8n.
	told map[string]toldState
}

type toldState struct {
	active bool
	title  string
	at     time.Time
}

const retellAfter = time.Minute

// Note takes the result of asking n8n about executions.
func (h *Health) Note(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	const waiting = "Running events are waiting, and so are retries of those that may have run, and new events once max_running is reached. "
	worked, refused, old := err == nil || errors.Is(err, n8n.ErrNotFound), errors.Is(err, n8n.ErrKeyRefused), errors.Is(err, n8n.ErrTooOld)
	if worked || refused {
		h.set(refused, alert.Alert{
			Cause: "n8n_key_refused", Title: "n8n refuses hookguard's API key",
			Hint: waiting + "Check that the key is right and has not expired, and that it has the scopes execution:list, execution:read and execution:retry.",
		})
	}
	if worked || old {
		h.set(old, alert.Alert{
			Cause: "n8n_too_old", Title: "n8n is too old for hookguard to follow or resume its executions",
			Hint: "A 2xx counts as delivered, and retries of events that may have run are waiting. Upgrade n8n to " + n8n.OldestVersion + " or later, or remove the n8n option.",
		})
	}
	if lasted := h.lasted(!worked && !refused && !old); worked || lasted {
		a := alert.Alert{Cause: "n8n_api_failing", Title: "n8n's API keeps failing", Hint: waiting + "Check n8n, and the URL and api_path in the n8n option."}
		if lasted {
			a.Error = redact.Text(err.Error())
		}
		h.set(lasted, a)
	}
}

// NoteResume takes the result of a resume, which has a scope of its own.
func (h *Health) NoteResume(err error) {
	if refused := errors.Is(err, n8n.ErrKeyRefused); refused || err == nil {
		h.set(refused, alert.Alert{
			Cause: "n8n_resume_refused", Title: "n8n refuses to resume executions with hookguard's API key",
			Hint: "Retries are waiting. Give the key the scope execution:retry.",
		})
	}
}

// Trouble says what is wrong with the API as this process has last found it, or returns "".
func (h *Health) Trouble() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, cause := range slices.Sorted(maps.Keys(h.told)) {
		if h.told[cause].active {
			return h.told[cause].title
		}
	}
	return ""
}

// Tell sends an alert that is no condition, once for its id.
func (h *Health) Tell(id string, a alert.Alert) {
	h.Client.Log.Warn(a.Title, zap.String("event_id", a.EventID), zap.String("reason", a.Error))
	if h.Client.Call(a.Route, func(ctx context.Context) error { return h.Alerts.Add(ctx, id, a) }) != nil {
		h.Alerts.AddUnstored(id, a)
	}
}

// lasted reports whether the API has been failing for longer than people are spared.
func (h *Health) lasted(failing bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !failing {
		h.failingSince = time.Time{}
	} else if h.failingSince.IsZero() {
		h.failingSince = time.Now()
	}
	return failing && time.Since(h.failingSince) >= h.Patience
}

func (h *Health) set(active bool, a alert.Alert) {
	h.mu.Lock()
	last := h.told[a.Cause]
	h.mu.Unlock()
	if last.active == active && time.Since(last.at) < retellAfter {
		return
	}
	if h.Client.Call("", func(ctx context.Context) error { return h.Alerts.SetCondition(ctx, a, active) }) != nil {
		return // the next call to n8n tries again
	}
	if last.active != active {
		h.Client.Log.Warn(a.Title, zap.String("condition", a.Cause), zap.Bool("active", active), zap.String("reason", a.Error))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.told == nil {
		h.told = map[string]toldState{}
	}
	h.told[a.Cause] = toldState{active, a.Title, time.Now()}
}
