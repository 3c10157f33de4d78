package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	// budget is how long one call searches. The caller then shows its progress, and goes on or stops.
	budget   = time.Second
	scanPage = 128
)

// Finder searches one store.
type Finder struct {
	Store store.Store
	// RouteNames lists the routes that a filter without one reads.
	RouteNames func(context.Context) ([]string, error)
	// Busy reports whether senders need the store.
	Busy func(context.Context) bool
	Pace *Pace
}

// Found is one page of events, newest first. Those that have left the history are event.Event.Remembered.
type Found struct {
	Events []*event.Event
	// Next is the cursor of the next page, or "". A page may be short, or empty, and have one.
	Next string
	// Searched counts the events that were read, if no index answers the filter.
	Searched int
}

// Events returns a page. Their bodies are left out.
func (f *Finder) Events(ctx context.Context, p Page) (found Found, _ error) {
	s, events, err := f.open(ctx, p)
	if err != nil {
		return found, err
	}
	var turn turn
	if s.Text != "" {
		turn = f.Pace.begin(f.Busy(ctx))
	}
	defer turn.end()
	began, firstRead := time.Now(), time.Time{}
	for {
		if err := turn.await(ctx); err != nil {
			return found, err
		}
		if found.Searched <= 1 {
			firstRead = time.Now()
		}
		// What has been read is used, or over a slow link each call would read a page to search one event.
		last := events.last
		if found.Searched > 0 && (time.Since(began) > budget && events.mustRead() || time.Since(firstRead) > budget) {
			found.Next = cursorAt(last, s.asOf)
			return found, nil
		}
		ev, ok, err := events.take(ctx)
		if !ok {
			return found, err
		}
		if len(found.Events) == s.query.Limit {
			found.Next = cursorAt(last, s.asOf)
			return found, nil
		}
		if s.scans() {
			found.Searched++
		}
		kept := s.keeps(ev)
		if kept && s.Text != "" {
			if kept, err = f.contains(ctx, ev, s.Text); err != nil {
				return found, err
			}
		}
		if ev.Body = nil; kept {
			found.Events = append(found.Events, ev)
		}
	}
}

func (f *Finder) routesOf(ctx context.Context, route string) ([]string, error) {
	if route != "" {
		return Filter{Route: route}.RouteNames(), nil
	}
	return f.RouteNames(ctx)
}

func (f *Finder) open(ctx context.Context, p Page) (s selection, _ *merger[*event.Event], err error) {
	if id, ok := event.ParseID(p.PartOf); ok {
		part, err := f.Store.Get(ctx, id)
		if !store.Answered(err) {
			return s, nil, err
		}
		if err == nil && part.Progress.Links.Part.Count > 0 {
			p.PartOf = string(part.Progress.Links.Part.Original)
		}
	}
	if p.Key, err = f.meantKey(ctx, p.Filter); err != nil {
		return s, nil, err
	}
	if s, err = p.selection(); err != nil {
		return s, nil, err
	}
	routes, err := f.routesOf(ctx, s.query.Route)
	if err != nil {
		return s, nil, err
	}
	events, err := f.merge(ctx, s, routes)
	return s, events, err
}

func (f *Finder) merge(ctx context.Context, s selection, routes []string) (*merger[*event.Event], error) {
	q, events := s.query, &merger[*event.Event]{serial: func(ev *event.Event) string { return ev.ID.Serial() }, read: f.read}
	if q.Limit++; s.scans() {
		q.Limit = scanPage
	}
	events.add(q, routes)
	if s.Key == "" || s.scans() || !slices.ContainsFunc(s.states, event.State.Finished) {
		return events, nil
	}
	for _, route := range routes {
		recalled, err := store.Recall(ctx, f.Store, store.TraceQuery{Route: route, Label: store.LabelOf(s.Key)})
		if err != nil {
			return nil, err
		}
		for _, ev := range recalled {
			if ev.Key = s.Key; q.From <= ev.ID.Serial() && ev.ID.Serial() < cmp.Or(q.Before, "~") {
				events.streams = append(events.streams, &stream[*event.Event]{items: []*event.Event{ev}, ended: true})
			}
		}
	}
	return events, nil
}

// read ends a page where the room for bodies did, and asks for about that many the next time.
func (f *Finder) read(ctx context.Context, q *store.Query) (_ []*event.Event, ended bool, _ error) {
	events, err := f.Store.List(ctx, *q)
	ended = len(events) < q.Limit
	if !q.Bodies {
		return events, ended, err
	}
	if cut := slices.IndexFunc(events, func(ev *event.Event) bool { return ev.Body == nil && ev.Size <= store.MaxInlineBytes }); cut > 0 {
		events, ended = events[:cut], false
	}
	q.Limit = min(scanPage, len(events)+len(events)/4+1)
	return events, ended, err
}

func (f *Finder) contains(ctx context.Context, ev *event.Event, text string) (_ bool, err error) {
	if ev.Body == nil {
		if ev, err = f.Store.Get(ctx, ev.ID); errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
	}
	has := func(ev *event.Event) bool { return readable.Contains(ev.Request.Header, ev.Body, text) }
	return err == nil && (has(ev) || ev.Original != nil && has(ev.AsReceived())), err
}

// meantKey takes off the spaces that came with a pasted key, unless some event's key has them.
func (f *Finder) meantKey(ctx context.Context, filter Filter) (string, error) {
	trimmed := strings.TrimSpace(filter.Key)
	if trimmed == filter.Key || trimmed == "" {
		return filter.Key, nil
	}
	s, err := Page{Filter: Filter{Route: filter.Route, Key: filter.Key}, Limit: 1}.selection()
	if err != nil {
		return "", err
	}
	routes, err := f.routesOf(ctx, filter.Route)
	if err != nil {
		return "", err
	}
	events, err := f.merge(ctx, s, routes)
	if err != nil {
		return "", err
	}
	if _, exact, err := events.take(ctx); exact || err != nil {
		return filter.Key, err
	}
	return trimmed, nil
}

// Total counts the events that a filter which scans has to read at most.
func (f *Finder) Total(ctx context.Context, filter Filter) (total int64, _ error) {
	routes, err := f.routesOf(ctx, filter.Route)
	for _, route := range routes {
		if err != nil {
			break
		}
		var stats store.Stats
		stats, err = f.Store.Stats(ctx, route)
		for _, state := range filter.selectedStates() {
			total += stats.States[state]
		}
	}
	return total, err
}

// whyUnknown says why an event that a sender knows of may be unknown here.
const whyUnknown = "An event is forgotten once it has left the history and its window has passed. " +
	"A request that was answered as rejected, ignored, refused or unauthorized is never kept: of a rejected one, the log has the key and the upstream's status."

// Hint says why a filter may have found nothing, or returns "".
func (f Filter) Hint() string {
	switch since, until, _ := f.Period(time.Now()); {
	case !until.IsZero() && !since.Before(until):
		return "The period is empty, since it doesn't begin before its end."
	case f.Key != "":
		return "A key must match whole, in its letter case. " + whyUnknown
	case f.Text != "":
		return "Only stored bodies are searched. A finished event loses its body to history and history_age, and can then be found by its key."
	}
	return ""
}

// Event returns the event that a text names, with its body, or what is remembered of it.
func (f *Finder) Event(ctx context.Context, text string) (*event.Event, error) {
	id, ok := event.ParseID(text)
	if !ok {
		return nil, store.ErrNotFound
	}
	ev, err := store.GetOrRecall(ctx, f.Store, id, "")
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w. %s", err, whyUnknown)
	}
	return ev, err
}
