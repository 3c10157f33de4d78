package admin

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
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

// checkRemark returns who is on record.
func checkRemark(who, note string) (string, error) {
	if len(who) > maxWho || len(note) > maxNote {
		return "", problem.BadRequest("who takes up to %d bytes, and note up to %d", maxWho, maxNote)
	}
	return cmp.Or(who, "admin API"), nil
}

func (r Remarks) decision(action event.Action) (event.Decision, error) {
	who, err := checkRemark(r.Who, r.Note)
	d := event.Decision{Action: action, Who: who, Category: r.Category, Note: r.Note, FromTop: r.FromTop, Version: r.Version}
	switch {
	case !slices.Contains(event.Actions, action):
		return d, problem.BadRequest("%q is not an action: use replay, discard, approve, erase or amend", action)
	case r.FromTop && action != event.Replay:
		return d, problem.BadRequest("from_top goes with a replay")
	case r.Category != "" && !r.Category.Valid():
		return d, problem.BadRequest("category: %q is not TRANSIENT, LOGIC or UNKNOWN", r.Category)
	}
	return d, err
}

// Decide acts on the event that a text names. For an amendment, see Amend.
func Decide(ctx context.Context, e *engine.Desk, text string, action event.Action, r Remarks) (operator.Decided, error) {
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

// Preview says what Decide would do, or why it would not.
func Preview(ctx context.Context, e *engine.Desk, text string, action event.Action, r Remarks) (result BulkResult, err error) {
	w := newBulkWork(e, Bulk{DryRun: true})
	if w.decision, err = r.decision(action); err != nil {
		return result, err
	}
	ev, err := e.Finder.Event(ctx, text)
	switch {
	case err != nil:
	case r.Version != "" && r.Version != ev.Version():
		err = operator.ErrChanged
	case action == event.Erase:
		result, err = w.erase(ctx, ev)
	default:
		result.Sample, err = []event.View{View(e, ev)}, e.Operator.Check(ctx, ev, w.decision, r.Force)
	}
	result.Matched, result.Done = 1, 1
	w.result.Add(result)
	return w.result, err
}

func (a api) decide(action event.Action) http.HandlerFunc {
	if action == event.Amend {
		return download(a.desk.Log, a.amend)
	}
	preview := endpoint(a.desk.Log, func(r *http.Request) (BulkResult, error) {
		remarks, err := readRemarks(r, action)
		if err != nil {
			return BulkResult{}, err
		}
		return Preview(r.Context(), a.desk, r.PathValue("id"), action, remarks)
	})
	act := endpoint(a.desk.Log, func(r *http.Request) (event.View, error) {
		remarks, err := readRemarks(r, action)
		if err != nil {
			return event.View{}, err
		}
		decided, err := Decide(r.Context(), a.desk, r.PathValue("id"), action, remarks)
		if err != nil {
			return event.View{}, err
		}
		v := View(a.desk, decided.Event)
		v.Repeated = decided.Repeated
		return v, nil
	})
	return func(w http.ResponseWriter, r *http.Request) {
		if takeFlag(r.URL.Query(), "dry_run") {
			preview(w, r)
		} else {
			act(w, r)
		}
	}
}

func readRemarks(r *http.Request, action event.Action) (Remarks, error) {
	remarks, err := decode[Remarks](r)
	version, _, queryErr := readActionQuery(r, action == event.Erase)
	remarks.Version = cmp.Or(remarks.Version, version)
	return remarks, cmp.Or(err, queryErr)
}

// readActionQuery refuses an unknown parameter only if strict, since programs may pass the oldest actions some that they have always ignored.
func readActionQuery(r *http.Request, strict bool) (version string, dryRun bool, _ error) {
	query, err := queryOf(r)
	for name := range query {
		if strict && name != "version" && name != "dry_run" {
			err = problem.BadRequest("%q is not a parameter: use version or dry_run", name)
		}
	}
	return query.Get("version"), takeFlag(query, "dry_run"), err
}

func takeFlag(query url.Values, name string) bool {
	defer query.Del(name)
	return query.Has(name) && query.Get(name) != "false"
}
