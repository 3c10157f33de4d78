package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// RouteList is the answer to GET /routes.
type RouteList struct {
	Routes []Route `json:"routes"`
	// StoreFailing means that the store answers reads, but has just failed another call.
	StoreFailing bool `json:"store_failing"`
	// N8nTrouble says why this instance can't use n8n's API.
	N8nTrouble string `json:"n8n_trouble,omitzero"`
	// Moving means that the counts leave out what is still in the former file store.
	Moving bool `json:"moving"`
}

// Route describes one route.
type Route struct {
	Name       string `json:"name"`
	Configured bool   `json:"configured"`
	// Pending counts every event that is not yet delivered, dead or discarded.
	Pending    int64 `json:"pending"`
	Delivering int64 `json:"delivering"`
	// Running counts the events whose executions have not ended, and RunningWaiting those of them that wait.
	Running          int64                       `json:"running"`
	RunningWaiting   int64                       `json:"running_waiting"`
	Spooled          int64                       `json:"spooled"`
	Held             int64                       `json:"held"`
	Dead             int64                       `json:"dead"`
	Causes           map[retrypolicy.Cause]int64 `json:"causes"`
	Bytes            int64                       `json:"bytes"`
	ReplyBytes       int64                       `json:"reply_bytes"`
	OldestDueSeconds float64                     `json:"oldest_due_seconds"`
	Paused           bool                        `json:"paused"`
	Breaker          string                      `json:"breaker"`
	// Behind and Gathering count the pending events that wait for an earlier one of their group, and for their batch to be made.
	Behind    int64 `json:"behind"`
	Gathering int64 `json:"gathering"`
	// Gathered counts the members of batches that have not finished.
	Gathered int64  `json:"gathered"`
	Paths    []Path `json:"paths"`
	BranchOf string `json:"branch_of,omitzero"`
	// OldestSeconds is the age of the oldest event that Pending counts.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Recent counts the requests of the last minutes that got an error.
	Recent monitor.Refusals `json:"recent"`
	// Silent describes each expect that is not met.
	Silent []string `json:"silent,omitzero"`
}

// Path describes a path that holds events back.
type Path struct {
	// Path is empty if none of its events could be read.
	Path    string `json:"path"`
	Paused  bool   `json:"paused"`
	Breaker string `json:"breaker"`
	Parked  int64  `json:"parked"`
}

func (a api) routes(r *http.Request) (RouteList, error) {
	stats, err := Stats(r.Context(), a.engine)
	if err != nil {
		return RouteList{}, err
	}
	list := RouteList{Routes: []Route{}, StoreFailing: a.engine.Monitor.StoreFailing(), N8nTrouble: a.engine.Runs.API.Trouble(), Moving: a.engine.Moving()}
	for _, s := range stats {
		route := Route{
			Name: s.Name, Configured: s.Configured, Pending: s.Undelivered(), Delivering: s.States[event.Delivering],
			Running: s.States[event.Running], RunningWaiting: s.RunningWaiting(), Spooled: s.Spooled, Held: s.States[event.Held], Causes: s.Causes,
			Dead: s.States[event.Dead], Bytes: s.Bytes, ReplyBytes: s.ReplyBytes, OldestDueSeconds: s.OldestDue.Seconds(), Paused: s.Paused, Breaker: breakerState(s.BreakerOpen),
			Behind: s.Behind, Gathering: s.Gathering, Gathered: s.States[event.Gathered], Paths: []Path{}, BranchOf: a.engine.Routes.OrDefault(s.Name).BranchOf,
		}
		traffic := Traffic(r.Context(), a.engine, s.Name)
		route.OldestSeconds, route.Recent, route.Silent = s.LongestWait().Seconds(), traffic.Recent().Refusals, a.engine.Monitor.Meter().Silent(s.Name)
		for _, p := range s.Paths {
			route.Paths = append(route.Paths, Path{Path: p.Name, Paused: p.Paused, Breaker: breakerState(p.BreakerOpen), Parked: p.Parked})
		}
		list.Routes = append(list.Routes, route)
	}
	return list, nil
}

// Stats is monitor.Monitor.RouteStats for a person who waits.
func Stats(ctx context.Context, e *engine.Engine) ([]monitor.RouteStats, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return e.Monitor.RouteStats(ctx)
}

// Traffic is monitor.Meter.Traffic for a person who waits.
func Traffic(ctx context.Context, e *engine.Engine, route string) monitor.Series {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return e.Monitor.Meter().Traffic(ctx, route)
}

func breakerState(open bool) string {
	if open {
		return "open"
	}
	return "closed"
}

// Paused is the answer to a pause or resume.
type Paused struct {
	Name string `json:"name"`
	PauseOptions
	Paused bool `json:"paused"`
	// Note says what it has left as it was.
	Note string `json:"note,omitzero"`
}

// PauseOptions come with a pause or resume.
type PauseOptions struct {
	// Path, as in a URL, limits it to one path. It is nil for the whole route.
	Path *string `json:"path,omitzero"`
}

func (a api) pause(paused bool) func(*http.Request) (Paused, error) {
	return func(r *http.Request) (Paused, error) {
		options, err := decode[PauseOptions](r)
		query, queryErr := queryOf(r)
		if err = cmp.Or(err, queryErr); err != nil {
			return Paused{}, err
		}
		if query.Has("path") {
			options.Path = new(query.Get("path"))
		}
		return SetPaused(r.Context(), a.engine, r.PathValue("name"), options, paused)
	}
}

// SetPaused pauses or resumes a route, or one of its paths.
func SetPaused(ctx context.Context, e *engine.Engine, route string, o PauseOptions, paused bool) (Paused, error) {
	var path event.Path
	if o.Path != nil {
		var err error
		if path, err = search.ParsePath(*o.Path); err != nil {
			return Paused{}, err
		}
		o.Path = &path.Name
	}
	if err := e.Operator.SetPaused(ctx, route, path, paused); err != nil {
		return Paused{}, err
	}
	result := Paused{Name: route, PauseOptions: o, Paused: paused}
	if paused {
		result.Note = noteBranches(e, route)
	} else {
		result.Note = notePauses(ctx, e, route)
	}
	return result, nil
}

func noteBranches(e *engine.Engine, route string) string {
	branches := slices.DeleteFunc(slices.Sorted(maps.Keys(e.Routes)), func(name string) bool { return e.Routes[name].BranchOf != route })
	return listed("Its branches are routes of their own, and unless they are paused go on: ", branches)
}

func notePauses(ctx context.Context, e *engine.Engine, route string) string {
	stats, _ := e.Store.Stats(ctx, route) // the resume has taken effect all the same
	var paused []string
	if stats.Paused {
		paused = append(paused, "the whole route")
	}
	for _, p := range stats.Paths {
		if p.Paused {
			paused = append(paused, p.Name)
		}
	}
	return listed("Still paused: ", paused)
}

func listed(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return lead + strings.Join(names, ", ")
}
