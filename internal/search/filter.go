// Package search finds events and decisions by people's filters.
package search

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/split"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	// DefaultLimit is the size of a page.
	DefaultLimit = 100
	// MaxLimit is the largest.
	MaxLimit  = 1000
	maxText   = 1000
	maxRoutes = 200
)

// Backlog is a filter's state for the events that the upstream has yet to take.
const Backlog event.State = "backlog"

// States lists what a filter's state can be.
var States = append(slices.Clip(event.States), Backlog)

// Filter selects events. An empty field selects all.
type Filter struct {
	// Route may have several, with commas between.
	Route string            `json:"route,omitzero"`
	State event.State       `json:"state,omitzero"`
	Cause retrypolicy.Cause `json:"cause,omitzero"`
	Key   string            `json:"key,omitzero"`
	// PartOf selects the parts of a split request, by their Original or by the id of one.
	PartOf string `json:"part_of,omitzero"`
	Path   string `json:"path,omitzero"`
	// Text is a piece of the decoded body, in any letter case.
	Text string `json:"text,omitzero"`
	// Error is an event.Event.ErrorGroup.
	Error string `json:"error,omitzero"`
	// Since and Until bound the time of arrival. See parseTime.
	Since string `json:"since,omitzero"`
	Until string `json:"until,omitzero"`
}

// Fields returns the filter's fields by the names that they have in a query.
func (f *Filter) Fields() map[string]*string {
	return map[string]*string{
		"route": &f.Route, "state": (*string)(&f.State), "cause": (*string)(&f.Cause), "key": &f.Key, "part_of": &f.PartOf,
		"path": &f.Path, "text": &f.Text, "error": &f.Error, "since": &f.Since, "until": &f.Until,
	}
}

// Page is a filter and a place in its results.
type Page struct {
	Filter
	// Cursor carries the first page's AsOf, so that durations don't slide.
	Cursor string `json:"cursor,omitzero"`
	// AsOf, in RFC 3339, is the moment that durations count back from. Bulk work
	// leaves alone what arrived, died or was decided after it. The default is now.
	AsOf  string `json:"as_of,omitzero"`
	Limit int    `json:"limit,omitzero"`
}

func (p *Page) fields() map[string]*string {
	fields := p.Fields()
	fields["cursor"], fields["as_of"] = &p.Cursor, &p.AsOf
	return fields
}

// ParsePage reads the parameters of a listing. With an error it still returns what was given, for a form to show.
func ParsePage(query url.Values) (p Page, err error) {
	if p.Limit, err = parsePageFields(query, p.fields()); err == nil {
		_, err = p.selection()
	}
	return p, err
}

// Values returns what ParsePage reads.
func (p Page) Values() url.Values { return pageValues(p.fields(), p.Limit) }

// RouteNames returns the routes that the filter names, each once.
func (f Filter) RouteNames() []string {
	if f.Route == "" {
		return nil
	}
	return slices.Compact(slices.Sorted(strings.SplitSeq(f.Route, ",")))
}

// SelectsFinished reports whether the filter's state lets in events that can leave the history.
func (f Filter) SelectsFinished() bool {
	return slices.ContainsFunc(f.selectedStates(), event.State.Finished)
}

// ParsePath reads a path as people write it.
func ParsePath(text string) (event.Path, error) {
	decoded, err := url.PathUnescape(text)
	if err != nil || !strings.HasPrefix(decoded, "/") || strings.ContainsAny(text, "?*") {
		return event.Path{}, problem.BadRequest("path: write one whole path as in its URL, such as /webhook/orders, with no query or wildcard")
	}
	return event.PathOf(decoded), nil
}

// selection is a page that has been checked: what to ask the store for, and what to keep of that.
type selection struct {
	Filter
	query  store.Query
	states []event.State
	path   event.Path
	asOf   time.Time
}

var errorGroup = regexp.MustCompile(`^[0-9a-f]{10}$`)

func (f Filter) check() error {
	switch {
	case slices.ContainsFunc(f.RouteNames(), func(name string) bool { return !event.ValidRoute(name) }):
		return problem.BadRequest("route: %q is not a route's name", f.Route)
	case len(f.RouteNames()) > maxRoutes:
		return problem.BadRequest("route: it takes up to %d", maxRoutes)
	case f.State != "" && !slices.Contains(States, f.State):
		return problem.BadRequest("state: %q is not one of %v", f.State, States)
	case f.Cause != "" && !slices.Contains(event.Causes, f.Cause):
		return problem.BadRequest("cause: %q is not one of %v", f.Cause, event.Causes)
	case f.Cause != "" && f.State != "" && f.State != event.Dead:
		return problem.BadRequest("cause: it selects among dead events, so leave out state")
	case f.Error != "" && !errorGroup.MatchString(f.Error):
		return problem.BadRequest("error: use an event's error_group, which has 10 digits and letters")
	case len(f.Text) > maxText || f.Text != "" && strings.TrimSpace(f.Text) == "":
		return problem.BadRequest("text: it takes up to %d bytes, and more than spaces", maxText)
	}
	return nil
}

func (f Filter) selectedStates() []event.State {
	switch {
	case f.Cause != "":
		return []event.State{event.Dead}
	case f.State == Backlog:
		return slices.DeleteFunc(slices.Clone(event.States), func(s event.State) bool { return !s.Undelivered() || s == event.Running })
	case f.State != "":
		return []event.State{f.State}
	}
	return event.States
}

func (p Page) selection() (s selection, err error) {
	s = selection{Filter: p.Filter, states: p.selectedStates()}
	s.query = store.Query{Route: p.Route, Cause: p.Cause, Key: p.Key, Bodies: p.Text != "", Limit: cmp.Or(max(p.Limit, 0), DefaultLimit)}
	if len(s.states) == 1 {
		s.query.State = s.states[0]
	} else if p.Key == "" {
		s.query.AnyOf = s.states
	}
	if err := p.check(); err != nil {
		return s, err
	}
	if p.Path != "" {
		if s.path, err = ParsePath(p.Path); err != nil {
			return s, err
		}
	}
	if s.asOf, err = p.Moment(); err != nil {
		return s, err
	}
	q := &s.query
	if q.From, q.Before, err = p.bounds(s.asOf); err != nil || p.PartOf == "" {
		return s, err
	}
	original, ok := event.ParseID(p.PartOf)
	if !ok {
		return s, problem.BadRequest("part_of: use a part's id")
	}
	q.Route, q.From = cmp.Or(q.Route, original.Route()), max(q.From, original.Serial())
	q.Before = min(cmp.Or(q.Before, "~"), original.Plus(q.Route, split.MaxParts).Serial())
	return s, nil
}

// scans reports whether no index answers the filter, so that many events may be read for each that is kept.
func (s selection) scans() bool { return s.Path != "" || s.Text != "" || s.Error != "" }

// keeps applies all of the filter but its text.
func (s selection) keeps(ev *event.Event) bool {
	return slices.Contains(s.states, ev.State) && (s.Cause == "" || ev.Cause == s.Cause) &&
		(s.PartOf == "" || string(ev.Progress.Links.Part.Original) == s.PartOf) &&
		(s.Path == "" || ev.Path == s.path.Digest) && (s.Error == "" || ev.ErrorGroup() == s.Error)
}
