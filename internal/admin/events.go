package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
)

// EventList is the answer to GET /events.
type EventList struct {
	Events []event.View `json:"events"`
	// Next is nil on the last page.
	Next *string `json:"next"`
	// Searched counts the events that were read for this page, of up to Total, if no index answers the filter.
	Searched int   `json:"searched,omitzero"`
	Total    int64 `json:"total,omitzero"`
	// Hint says why nothing may have been found.
	Hint string `json:"hint,omitzero"`
}

// HintNoRoute is the hint of a list that is empty, and whose filter names an unknown route.
const HintNoRoute = "No route has that name."

// View returns an event as people see it.
func View(e *engine.Desk, ev *event.Event) event.View {
	return e.Routes.OrDefault(ev.ID.Route()).View(ev).Within(e.Grant.Sees)
}

// Views is View for several.
func Views(e *engine.Desk, events []*event.Event) []event.View {
	all := make([]event.View, len(events))
	for i, ev := range events {
		all[i] = View(e, ev)
	}
	return all
}

// List returns one page of events, newest first.
func List(ctx context.Context, e *engine.Desk, page search.Page) (EventList, error) {
	found, err := e.Finder.Events(ctx, page)
	list := EventList{Events: Views(e, found.Events), Next: nullable(found.Next), Searched: found.Searched}
	if err == nil && found.Searched > 0 {
		list.Total, err = e.Finder.Total(ctx, page.Filter)
	}
	if len(found.Events) == 0 && found.Next == "" {
		list.Hint = page.Hint()
		if _, err := selectRoutes(ctx, e, page.Filter); errors.Is(err, operator.ErrNoRoute) {
			list.Hint = HintNoRoute
		}
	}
	return list, err
}

func (a api) events(r *http.Request) (EventList, error) {
	page, err := parseQuery(r, search.ParsePage)
	if err != nil {
		return EventList{}, err
	}
	return List(r.Context(), a.desk, page)
}

func (a api) show(r *http.Request) (event.View, error) {
	ev, err := a.desk.Finder.Event(r.Context(), r.PathValue("id"))
	if err != nil {
		return event.View{}, err
	}
	return Describe(r.Context(), a.desk, ev), nil
}

func (a api) body(w http.ResponseWriter, r *http.Request) error {
	return ServeBody(r.Context(), a.desk, w, r.PathValue("id"), takeFlag(r.URL.Query(), "first"))
}

// ServeBody answers with an event's body, or with first as it was before any amendment, in a form that no browser runs.
func ServeBody(ctx context.Context, e *engine.Desk, w http.ResponseWriter, id string, first bool) error {
	ev, err := e.Finder.Event(ctx, id)
	if err != nil {
		return err
	}
	if ev.BodyGone() {
		return operator.RefusedError("the event's body is gone")
	}
	if first {
		ev = ev.AsReceived()
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Disposition", `attachment; filename="`+string(ev.ID)+`.body"`)
	_, _ = w.Write(ev.Body) // fails only if the client has left
	return nil
}

// ErrorList is the answer to GET /errors.
type ErrorList struct {
	Errors []ErrorGroup `json:"errors"`
	// Partial means that only the newest search.MaxGrouped events are counted.
	Partial bool `json:"partial,omitzero"`
}

// ErrorGroup is a group with its newest event.
type ErrorGroup struct {
	search.ErrorGroup
	Sample event.View `json:"sample"`
}

// selectRoutes returns those that a filter names, or else all. It keeps a misspelt route from passing for one with nothing to do.
func selectRoutes(ctx context.Context, e *engine.Desk, f search.Filter) ([]string, error) {
	known, err := e.Monitor.RouteNames(ctx)
	if err != nil || f.Route == "" {
		return known, err
	}
	if slices.ContainsFunc(f.RouteNames(), func(name string) bool { return !slices.Contains(known, name) }) {
		return nil, operator.ErrNoRoute
	}
	return f.RouteNames(), nil
}

func (a api) errorGroups(r *http.Request) (ErrorList, error) {
	page, err := parseQuery(r, search.ParsePage)
	if err == nil && page != (search.Page{Filter: page.Filter}) {
		err = problem.BadRequest("the groups come in one answer: leave out cursor, as_of and limit")
	}
	if err == nil {
		_, err = selectRoutes(r.Context(), a.desk, page.Filter)
	}
	if err != nil {
		return ErrorList{}, err
	}
	found, err := a.desk.Finder.Errors(r.Context(), page.Filter, search.MaxGrouped)
	list := ErrorList{Errors: []ErrorGroup{}, Partial: found.Partial}
	for _, g := range found.Groups {
		list.Errors = append(list.Errors, ErrorGroup{*g, View(a.desk, g.Newest[0])})
	}
	return list, err
}

// ResendOptions come with a resend.
type ResendOptions struct {
	To string `json:"to"`
}

func (a api) resend(r *http.Request) (operator.Resent, error) {
	options, err := decode[ResendOptions](r)
	if err != nil {
		return operator.Resent{}, err
	}
	ev, err := a.desk.Finder.Event(r.Context(), r.PathValue("id"))
	if err != nil {
		return operator.Resent{}, err
	}
	return a.desk.Operator.Resend(r.Context(), ev, options.To)
}
