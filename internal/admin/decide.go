package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/triage"
)

// Remarks come with an action.
type Remarks struct {
	Who string `json:"who,omitzero"`
	// Category is what the failure really was.
	Category triage.Category `json:"category,omitzero"`
	Note     string          `json:"note,omitzero"`
	// Force lets an event be replayed that has run already, itself or as a copy.
	Force bool `json:"force,omitzero"`
	// FromTop has a replay send the event again, even if its execution could be resumed.
	FromTop bool `json:"from_top,omitzero"`
	// Version is that of the event as the person saw it. The action then applies only to that, and only once.
	Version string `json:"version,omitzero"`
}

const maxWho, maxNote = 200, 2000

func (r Remarks) decision(action event.Action) (event.Decision, error) {
	d := event.Decision{Action: action, Who: cmp.Or(r.Who, "admin API"), Category: r.Category, Note: r.Note, FromTop: r.FromTop, Version: r.Version}
	switch {
	case !slices.Contains(event.Actions, action):
		return d, problem.BadRequest("%q is not an action: use replay, discard, approve or erase", action)
	case r.FromTop && action != event.Replay:
		return d, problem.BadRequest("from_top goes with a replay")
	case r.Category != "" && !r.Category.Valid():
		return d, problem.BadRequest("category: %q is not TRANSIENT, LOGIC or UNKNOWN", r.Category)
	case len(r.Who) > maxWho || len(r.Note) > maxNote:
		return d, problem.BadRequest("who takes up to %d bytes, and note up to %d", maxWho, maxNote)
	}
	return d, nil
}

// Decide acts on the event that a text names.
func Decide(ctx context.Context, e *engine.Engine, text string, action event.Action, r Remarks) (operator.Decided, error) {
	d, err := r.decision(action)
	if err != nil {
		return operator.Decided{}, err
	}
	id, ok := event.ParseID(text)
	switch {
	case !ok:
		return operator.Decided{}, store.ErrNotFound
	case action == event.Erase && e.Moving():
		return operator.Decided{}, errMoving
	case action == event.Erase:
		ev, err := e.Finder.Event(ctx, text)
		if err != nil {
			return operator.Decided{}, err
		}
		return e.Eraser.Erase(ctx, ev, d)
	case action == event.Replay && !r.FromTop:
		if err := checkStart(ctx, e, id, d); err != nil {
			return operator.Decided{}, err
		}
	}
	return e.Operator.Decide(ctx, id, d, r.Force)
}

func (a api) decide(action event.Action) func(*http.Request) (event.View, error) {
	return func(r *http.Request) (event.View, error) {
		remarks, err := decode[Remarks](r)
		query, queryErr := queryOf(r)
		if err = cmp.Or(err, queryErr); err != nil {
			return event.View{}, err
		}
		remarks.Version = cmp.Or(remarks.Version, query.Get("version"))
		decided, err := Decide(r.Context(), a.engine, r.PathValue("id"), action, remarks)
		if err != nil {
			return event.View{}, err
		}
		v := View(a.engine, decided.Event)
		v.Repeated = decided.Repeated
		return v, nil
	}
}
