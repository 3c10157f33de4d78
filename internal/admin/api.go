// Package admin is the HTTP API for routes and events.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	requestTimeout = 2 * time.Minute
	maxRequestBody = 64 << 10
)

type api struct{ engine *delivery.Engine }

// New returns the API, with its paths at the root.
func New(e *delivery.Engine) http.Handler {
	a := api{engine: e}
	mux := Probes(e.Config)
	mux.Handle("GET /routes", endpoint(a.routes))
	mux.Handle("GET /events", endpoint(a.events))
	mux.Handle("GET /events/{id}", endpoint(a.show))
	mux.Handle("POST /events/{id}/replay", endpoint(a.replay))
	mux.Handle("POST /events/{id}/discard", endpoint(a.discard))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusNotFound, "no such method and path: see GET routes, GET events, and POST events/{id}/replay")
	})
	return mux
}

func endpoint[T any](serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBody)
		result, err := serve(r.WithContext(ctx))
		if err != nil {
			problem.Write(w, StatusOf(err), err.Error())
			return
		}
		problem.WriteJSON(w, http.StatusOK, result)
	}
}

// StatusOf returns the HTTP status for an error of this package or of an engine's action.
func StatusOf(err error) int {
	switch {
	case errors.As(err, new(BadRequestError)):
		return http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound):
		return http.StatusNotFound
	case errors.As(err, new(delivery.RefusedError)), errors.Is(err, store.ErrSlotTaken):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

// decode reads an optional JSON body.
func decode[T any](r *http.Request) (T, error) {
	var body T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, badRequest("the request's body: %v", err)
	}
	return body, nil
}

// RouteList is the answer to GET /routes.
type RouteList struct {
	Routes []Route `json:"routes"`
}

// Route describes one route.
type Route struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	// Pending counts every event that is not yet delivered, dead or discarded.
	Pending          int64   `json:"pending"`
	Delivering       int64   `json:"delivering"`
	Dead             int64   `json:"dead"`
	Bytes            int64   `json:"bytes"`
	OldestDueSeconds float64 `json:"oldest_due_seconds"`
	Paused           bool    `json:"paused"`
	Breaker          string  `json:"breaker"`
}

func (a api) routes(r *http.Request) (RouteList, error) {
	stats, err := a.engine.RouteStats(r.Context())
	list := RouteList{Routes: []Route{}}
	for _, s := range stats {
		route := Route{
			Name: s.Name, Configured: s.Configured, Pending: s.Undelivered(), Delivering: s.States[event.Delivering],
			Dead: s.States[event.Dead], Bytes: s.Bytes, OldestDueSeconds: s.OldestDue.Seconds(), Paused: s.Paused, Breaker: "closed",
		}
		if s.BreakerOpen {
			route.Breaker = "open"
		}
		list.Routes = append(list.Routes, route)
	}
	return list, err
}

// EventList is the answer to GET /events.
type EventList struct {
	Events []event.View `json:"events"`
	// Next is nil on the last page.
	Next *string `json:"next"`
}

func (a api) events(r *http.Request) (EventList, error) {
	page, err := ParsePage(r.URL.Query())
	if err != nil {
		return EventList{}, err
	}
	events, next, err := List(r.Context(), a.engine, page)
	list := EventList{Events: make([]event.View, len(events))}
	for i, ev := range events {
		list.Events[i] = ev.View()
	}
	if next != "" {
		list.Next = &next
	}
	return list, err
}

// onEvent runs an action on the event that the path names.
func (a api) onEvent(r *http.Request, act func(context.Context, event.ID) (*event.Event, error)) (event.View, error) {
	id, ok := event.ParseID(r.PathValue("id"))
	if !ok {
		return event.View{}, store.ErrNotFound
	}
	ev, err := act(r.Context(), id)
	if err != nil {
		return event.View{}, err
	}
	return ev.View(), nil
}

func (a api) show(r *http.Request) (event.View, error) { return a.onEvent(r, a.engine.Store().Get) }

func (a api) discard(r *http.Request) (event.View, error) { return a.onEvent(r, a.engine.Discard) }

func (a api) replay(r *http.Request) (event.View, error) {
	options, err := decode[struct {
		Force bool `json:"force"`
	}](r)
	if err != nil {
		return event.View{}, err
	}
	return a.onEvent(r, func(ctx context.Context, id event.ID) (*event.Event, error) {
		return a.engine.Replay(ctx, id, options.Force)
	})
}
