package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/retrypolicy"
)

const pageSize = 50

// row is an event as a page shows it.
type row struct {
	event.View
	// Doubt says why the verdict deserves a second look, or is "".
	Doubt string
}

func (v visit) row(ev event.View) row {
	r := row{View: ev}
	switch verdict := r.Verdict; {
	case verdict == nil || v.desk.Judge == nil:
	case verdict.Invalid:
		r.Doubt = "no verdict from the model"
	case verdict.Confidence < v.desk.Gate.MinConfidence:
		r.Doubt = "low confidence"
	}
	return r
}

func (v visit) rows(events []event.View) (rows []row) {
	for _, ev := range events {
		rows = append(rows, v.row(ev))
	}
	return rows
}

func (v visit) rowsOf(events []*event.Event) []row { return v.rows(admin.Views(v.desk, events)) }

// form is what a page's filter needs beyond its values.
type form struct {
	Routes []string
	// Problem says what is wrong with those.
	Problem string
}

// filterForm takes the error from reading a filter, which the page then shows beside what was typed.
func (v visit) filterForm(problem error) (f form, status int, err error) {
	f.Routes, err = v.desk.Monitor.RouteNames(v.ctx)
	if problem == nil {
		return f, http.StatusOK, err
	}
	status, f.Problem = admin.Explain(v.desk.Log, problem)
	return f, status, err
}

type eventList struct {
	search.Page
	form
	admin.EventList
	Rows   []row
	States []event.State
	Causes []retrypolicy.Cause
	rights
}

// Filtered reports whether the list leaves events out.
func (l eventList) Filtered() bool { return l.Filter != search.Filter{} }

// FromFirst is the list from its first page on.
func (l eventList) FromFirst() search.Page { return search.Page{Filter: l.Filter} }

// Amendable reports whether the list has events that can be amended.
func (l eventList) Amendable() bool {
	return slices.ContainsFunc(l.Rows, func(r row) bool { return r.State.Allows(event.Amend) })
}

// Searching reports whether a search has run out of time before it had a page.
func (l eventList) Searching() bool { return l.Next != nil && len(l.Rows) < cmp.Or(l.Limit, pageSize) }

func (v visit) events(query url.Values) error {
	page, problem := search.ParsePage(query)
	form, status, err := v.filterForm(problem)
	if err != nil {
		return err
	}
	list := eventList{Page: page, form: form, States: search.States, Causes: event.Causes, rights: v.rights()}
	if problem == nil {
		page.Limit = cmp.Or(page.Limit, pageSize)
		if list.EventList, err = admin.List(v.ctx, v.desk, page); err != nil {
			return err
		}
	}
	// The search box takes an id too.
	if id, ok := event.ParseID(strings.TrimSpace(page.Key)); ok && len(list.Events) == 0 && slices.Contains(form.Routes, id.Route()) {
		return v.redirect(url.Values{"event": {string(id)}})
	}
	list.Rows = v.rows(list.Events)
	render(v, status, "events", "Events", list)
	return nil
}
