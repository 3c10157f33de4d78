package admin

import (
	"context"
	"net/http"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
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
	Moving    bool              `json:"moving"`
	Instances monitor.Instances `json:"instances"`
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
	Circumstances
}

// Waiting counts the events that the upstream has yet to get, less the held ones.
func (r Route) Waiting() int64 { return r.Pending - r.Held - r.Delivering - r.Running }

// Path describes a path that holds events back.
type Path struct {
	// Path is empty if none of its events could be read.
	Path    string `json:"path"`
	Paused  bool   `json:"paused"`
	Breaker string `json:"breaker"`
	Parked  int64  `json:"parked"`
}

func (a api) routes(r *http.Request) (RouteList, error) {
	stats, err := Stats(r.Context(), a.desk)
	if err != nil {
		return RouteList{}, err
	}
	list := RouteList{Routes: []Route{}, StoreFailing: a.desk.Monitor.StoreFailing(), N8nTrouble: a.desk.Runs.API.Trouble(), Moving: a.desk.Moving()}
	shared := ReadShared(r.Context(), a.desk)
	list.Instances = append(monitor.Instances{}, shared.Instances...)
	for _, s := range stats {
		route := Route{
			Name: s.Name, Configured: s.Configured, Pending: s.Undelivered(), Delivering: s.States[event.Delivering],
			Running: s.States[event.Running], RunningWaiting: s.RunningWaiting(), Spooled: s.Spooled, Held: s.States[event.Held], Causes: s.Causes,
			Dead: s.States[event.Dead], Bytes: s.Bytes, ReplyBytes: s.ReplyBytes, OldestDueSeconds: s.OldestDue.Seconds(), Paused: s.Paused, Breaker: breakerState(s.BreakerOpen),
			Behind: s.Behind, Gathering: s.Gathering, Gathered: s.States[event.Gathered], Paths: []Path{}, BranchOf: a.desk.Routes.OrDefault(s.Name).BranchOf,
		}
		traffic := Traffic(r.Context(), a.desk, s.Name)
		route.OldestSeconds, route.Recent, route.Silent = s.LongestWait().Seconds(), traffic.Recent().Refusals, a.desk.Monitor.Meter().Silent(s.Name)
		route.Circumstances = shared.Of(r.Context(), s)
		for _, p := range s.Paths {
			route.Paths = append(route.Paths, Path{Path: p.Name, Paused: p.Paused, Breaker: breakerState(p.BreakerOpen), Parked: p.Parked})
		}
		list.Routes = append(list.Routes, route)
	}
	return list, nil
}

// Stats is monitor.Monitor.RouteStats for a person who waits.
func Stats(ctx context.Context, e *engine.Desk) ([]monitor.RouteStats, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return e.Monitor.RouteStats(ctx)
}

// Traffic is monitor.Meter.Traffic for a person who waits.
func Traffic(ctx context.Context, e *engine.Desk, route string) monitor.Series {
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
