package admin

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

// BadRequestError names what is wrong with a request.
type BadRequestError string

func (e BadRequestError) Error() string { return string(e) }

func badRequest(format string, args ...any) error {
	return BadRequestError(fmt.Sprintf(format, args...))
}

// Filter selects events. An empty field selects all.
type Filter struct {
	Route string      `json:"route,omitzero"`
	State event.State `json:"state,omitzero"`
	Key   string      `json:"key,omitzero"`
}

// Page is a filter and a place in its results.
type Page struct {
	Filter
	Cursor string
	Limit  int
}

// ParsePage reads the parameters of a listing.
func ParsePage(query url.Values) (Page, error) {
	p := Page{Limit: defaultLimit}
	for name := range query {
		value := query.Get(name)
		if value == "" {
			continue
		}
		var err error
		switch name {
		case "route":
			p.Route = value
		case "state":
			p.State = event.State(value)
		case "key":
			p.Key = value
		case "cursor":
			if p.Cursor = value; !event.ValidSerial(value) {
				return p, badRequest("cursor: use the value of next from the page before")
			}
		case "limit":
			if p.Limit, err = strconv.Atoi(value); err != nil || p.Limit < 1 || p.Limit > maxLimit {
				return p, badRequest("limit: %q is not a number from 1 to %d", value, maxLimit)
			}
		default:
			return p, badRequest("%q is not a filter: use route, state, key, limit or cursor", name)
		}
	}
	return p, p.check()
}

func (f Filter) check() error {
	switch {
	case f.Route != "" && !event.ValidRoute(f.Route):
		return badRequest("route: %q is not a route's name", f.Route)
	case f.State != "" && !slices.Contains(event.States, f.State):
		return badRequest("state: %q is not one of %v", f.State, event.States)
	}
	return nil
}

func (f Filter) matches(ev *event.Event) bool {
	return f.State == "" || ev.State == f.State
}

// List returns one page of events, newest first, and the cursor of the next page or "".
func List(ctx context.Context, e *delivery.Engine, p Page) (events []*event.Event, next string, err error) {
	routes := []string{p.Route}
	if p.Route == "" {
		if routes, err = e.RouteNames(ctx); err != nil {
			return nil, "", err
		}
	}
	states := event.States
	if p.State != "" || p.Key != "" {
		states = []event.State{p.State}
	}
	for _, route := range routes {
		for _, state := range states {
			found, err := e.Store().List(ctx, store.Query{Route: route, State: state, Key: p.Key, Before: p.Cursor, Limit: p.Limit + 1})
			if err != nil {
				return nil, "", err
			}
			events = append(events, found...)
		}
	}
	slices.SortStableFunc(events, func(a, b *event.Event) int { return strings.Compare(b.ID.Serial(), a.ID.Serial()) })
	// An event that changed state between two reads was found twice.
	events = slices.CompactFunc(events, func(a, b *event.Event) bool { return a.ID == b.ID })
	if len(events) > p.Limit {
		events = events[:p.Limit]
		next = events[p.Limit-1].ID.Serial()
	}
	return slices.DeleteFunc(events, func(ev *event.Event) bool { return !p.matches(ev) }), next, nil
}
