package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
)

// Changes is an amendment as the API takes it.
type Changes struct {
	// Headers are set, or with null removed.
	Headers map[string]*string `json:"headers,omitzero"`
	// Path is the new one.
	Path       *string `json:"path,omitzero"`
	Body       *string `json:"body,omitzero"`
	BodyBase64 []byte  `json:"body_base64,omitzero"`
	// SpareBegun leaves alone a pending event whose run would be resumed, and in bulk work such a dead letter too.
	SpareBegun bool `json:"spare_begun,omitzero"`
}

// AmendOne is the request for one event.
type AmendOne struct {
	Remarks
	Changes
}

// AmendAll is the request for several. Its path is the new one, so the filter's goes in the query.
type AmendAll struct {
	Bulk
	Changes
}

// StartsOver is what a person is told before an amendment.
const StartsOver = "The next attempt of an amended event starts its workflow from the top, so whatever ran before runs again."

const errBegun = operator.RefusedError("its workflow has begun and would be resumed, and amended it would start from the top: if that is what you want, add --from-top")

// Lines returns those of a text that are not blank.
func Lines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

// SetHeaders takes lines such as "Name: value", and names to remove.
func (c *Changes) SetHeaders(lines, removed []string) error {
	c.Headers = map[string]*string{}
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if value = strings.TrimSpace(value); !found || value == "" {
			return problem.BadRequest("write a header as Name: value, with a value that is not empty")
		}
		c.Headers[strings.TrimSpace(name)] = &value
	}
	for _, name := range removed {
		c.Headers[name] = nil
	}
	if len(c.Headers) < len(lines)+len(removed) {
		return problem.BadRequest("a header is given twice")
	}
	return nil
}

func (c Changes) amendment() (operator.Amendment, error) {
	a := operator.Amendment{Headers: c.Headers, Body: c.BodyBase64}
	if c.Body != nil {
		a.Body = []byte(*c.Body)
	}
	if c.Path != nil {
		a.Path = *c.Path
	}
	switch {
	case c.Body != nil && c.BodyBase64 != nil:
		return a, problem.BadRequest("give body or body_base64, and not both")
	case c.Path != nil && a.Path == "":
		return a, problem.BadRequest("path is empty: give the new one, or leave it out")
	}
	return a, a.Check()
}

// None reports whether nothing is given.
func (c Changes) None() bool {
	return len(c.Headers) == 0 && c.Path == nil && c.Body == nil && c.BodyBase64 == nil
}

// amending is an amendment with its decision.
type amending struct {
	operator.Amendment
	desk                      *engine.Desk
	decision                  event.Decision
	force, spareBegun, inBulk bool
}

// check says what the amendment would do to an event that has its body.
func (a amending) check(ev *event.Event) (one BulkResult, _ error) {
	if a.Check() == nil && a.desk.Operator.Has(ev, a.Amendment) {
		return BulkResult{Unchanged: 1}, nil
	}
	if err := a.desk.Operator.CheckAmendment(ev, a.Amendment, a.force); err != nil {
		return one, err
	}
	one.Starts = map[event.Start]int{event.StartTop: 1}
	if a.desk.Runs.Plan(a.desk.Routes[ev.ID.Route()], ev).Starts != event.StartTop {
		if one.Begun = 1; a.spareBegun && (a.inBulk || ev.State == event.Pending) {
			return one, errBegun
		}
	}
	return one, nil
}

// apply amends an event as it now is, and starts over if a worker gets in between.
func (a amending) apply(ctx context.Context, id event.ID, dryRun bool) (one BulkResult, decided operator.Decided, err error) {
	for {
		ev, err := store.GetOrRecall(ctx, a.desk.Store, id, "")
		if err != nil {
			return one, decided, err
		}
		d := a.decision
		if d.Version = cmp.Or(d.Version, ev.Version()); d.Version != ev.Version() && !a.desk.Operator.Has(ev, a.Amendment) {
			return one, decided, cmp.Or[error](a.desk.Grant.Permit(id.Route()), operator.ErrChanged)
		}
		if one, err = a.check(ev); err != nil || dryRun {
			one.Sample = []event.View{View(a.desk, withoutBody(ev))}
			return one, operator.Decided{Event: ev}, err
		}
		decided, err = a.desk.Operator.Amend(ctx, id, a.Amendment, d, a.force)
		if !errors.Is(err, operator.ErrChanged) {
			return one, decided, err
		}
	}
}

func withoutBody(ev *event.Event) *event.Event {
	bare := *ev
	bare.Body = nil
	return &bare
}

// Amend changes the event that a text names, or with dryRun says what that would do.
func Amend(ctx context.Context, e *engine.Desk, text string, r AmendOne, dryRun bool) (result BulkResult, _ operator.Decided, err error) {
	a := amending{desk: e, force: r.Force, spareBegun: r.SpareBegun}
	if a.decision, err = r.decision(event.Amend); err == nil {
		a.Amendment, err = r.amendment()
	}
	id, ok := event.ParseID(text)
	switch {
	case err != nil:
		return result, operator.Decided{}, err
	case !ok:
		return result, operator.Decided{}, store.ErrNotFound
	}
	one, decided, err := a.apply(ctx, id, dryRun)
	result = BulkResult{DryRun: dryRun, Matched: 1, Done: 1, Skipped: map[string]int{}}
	result.Add(one)
	return result, decided, err
}

func (a api) amend(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	limit := int64(maxRequestBody)
	if id, ok := event.ParseID(r.PathValue("id")); ok {
		limit += 2 * a.desk.Routes.OrDefault(id.Route()).MaxBody
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	request, err := decode[AmendOne](r)
	version, dryRun, queryErr := readActionQuery(r, true)
	if request.Version = cmp.Or(request.Version, version); cmp.Or(err, queryErr) != nil {
		return cmp.Or(err, queryErr)
	}
	result, decided, err := Amend(ctx, a.desk, r.PathValue("id"), request, dryRun)
	switch {
	case err != nil:
		return err
	case dryRun:
		problem.WriteJSON(w, http.StatusOK, result)
	default:
		v := View(a.desk, decided.Event)
		v.Repeated, v.Warning = decided.Repeated, StartsOver
		problem.WriteJSON(w, http.StatusOK, v)
	}
	return nil
}

// prepareAmendment lets a dry run go without changes, to count the events that could take some.
func (w *bulkWork) prepareAmendment(ctx context.Context) (err error) {
	w.amending = amending{desk: w.desk, decision: w.decision, force: w.Force, spareBegun: w.Changes.SpareBegun, inBulk: true}
	if w.DryRun && w.Changes.None() {
		return nil
	}
	switch w.amending.Amendment, err = w.Changes.amendment(); {
	case err != nil:
		return err
	case w.amending.Body != nil:
		return problem.BadRequest("a body is amended by an event's id")
	case w.amending.Path != "" && w.Path == "" && w.Cursor == "":
		return w.checkOnePath(ctx)
	}
	return nil
}

// checkOnePath keeps a path that was meant as a filter from sending other workflows' events to that one.
func (w *bulkWork) checkOnePath(ctx context.Context) error {
	var first *event.Event
	for page := (search.Page{Filter: w.Filter, AsOf: w.AsOf, Limit: search.MaxLimit}); ; {
		found, err := w.desk.Finder.Events(ctx, page)
		for _, ev := range slices.DeleteFunc(found.Events, w.isUnseen) {
			if first = cmp.Or(first, ev); ev.Path != first.Path && !ev.Damage.Unsendable() {
				return problem.BadRequest("the events have several paths, and all would get the new one: select one with --path, or in the API with path in the query")
			}
		}
		if page.Cursor = found.Next; err != nil || found.Next == "" {
			return err
		}
	}
}

func (w *bulkWork) amend(ctx context.Context, ev *event.Event) (BulkResult, error) {
	one, _, err := w.amending.apply(ctx, ev.ID, w.DryRun)
	return one, err
}
