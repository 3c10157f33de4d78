package search

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// ErrorGroup is the events of one route that have failed alike.
type ErrorGroup struct {
	Route string `json:"route"`
	Name  string `json:"error_group"`
	Count int    `json:"count"`
	// Causes counts its dead letters.
	Causes map[retrypolicy.Cause]int `json:"causes"`
	// The rest but First describes the newest event.
	Workflow string    `json:"workflow,omitzero"`
	Node     string    `json:"node,omitzero"`
	Status   string    `json:"status,omitzero"`
	Error    string    `json:"error"`
	First    time.Time `json:"first_received_at"`
	Last     time.Time `json:"last_received_at"`
	// Newest has up to sampleSize events.
	Newest []*event.Event `json:"-"`
}

// ErrorGroups lists groups, the largest first.
type ErrorGroups struct {
	Groups []*ErrorGroup
	// Partial means that older events were left uncounted.
	Partial bool
}

const (
	sampleSize = 5
	// MaxGrouped is how many of the newest events are counted in groups.
	MaxGrouped = 20_000
)

// Errors groups the newest events that a filter selects, which are dead letters unless it names a state.
func (f *Finder) Errors(ctx context.Context, filter Filter, most int) (ErrorGroups, error) {
	type name struct{ route, group string }
	filter.State = cmp.Or(filter.State, event.Dead)
	groups, page := map[name]*ErrorGroup{}, Page{Filter: filter}
	for read := 0; ; {
		page.Limit = min(MaxLimit, most-read)
		found, err := f.Events(ctx, page)
		if err != nil {
			return ErrorGroups{}, err
		}
		for _, ev := range found.Events {
			if n := (name{ev.ID.Route(), ev.ErrorGroup()}); n.group != "" {
				if groups[n] == nil {
					groups[n] = newErrorGroup(n.group, ev)
				}
				groups[n].add(ev)
			}
		}
		if read, page.Cursor = read+len(found.Events), found.Next; found.Next == "" || read >= most {
			return ErrorGroups{Partial: found.Next != "", Groups: slices.SortedFunc(maps.Values(groups), func(a, b *ErrorGroup) int {
				return cmp.Or(b.Count-a.Count, b.Last.Compare(a.Last), cmp.Compare(a.Route+a.Name, b.Route+b.Name))
			})}, nil
		}
	}
}

func newErrorGroup(name string, newest *event.Event) *ErrorGroup {
	failure, fault := newest.Failure(), newest.Progress.Run.Fault
	return &ErrorGroup{
		Route: newest.ID.Route(), Name: name, Causes: map[retrypolicy.Cause]int{}, Last: newest.ReceivedAt,
		Workflow: cmp.Or(fault.WorkflowName, fault.Workflow), Node: failure.Node, Status: failure.Status, Error: failure.Error,
	}
}

func (g *ErrorGroup) add(ev *event.Event) {
	g.Count, g.First = g.Count+1, ev.ReceivedAt
	if ev.State == event.Dead {
		g.Causes[ev.Cause]++
	}
	if len(g.Newest) < sampleSize {
		g.Newest = append(g.Newest, ev)
	}
}

// Cause returns the one that most of its dead letters have, or "".
func (g *ErrorGroup) Cause() (most retrypolicy.Cause) {
	for _, cause := range event.Causes {
		if g.Causes[cause] > g.Causes[most] {
			most = cause
		}
	}
	return most
}

// Says describes the failure in one line.
func (g *ErrorGroup) Says() string {
	says := g.Error
	if g.Status != "" {
		says = "status " + g.Status + ": " + says
	}
	if g.Node != "" {
		says = "node " + g.Node + ": " + says
	}
	if g.Workflow != "" {
		says = g.Workflow + ", " + says
	}
	return cmp.Or(says, string(g.Cause()))
}
