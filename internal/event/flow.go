package event

import (
	"net/url"

	"github.com/hookguard/hookguard/idempotency"
)

// Turn is an event's place among those that must not overtake each other.
type Turn struct {
	// Group is zero for an event that goes alone. Of a group, only the first in line can have an attempt.
	Group idempotency.Digest
	// Gathers means that the event is never sent itself, but as a member of a batch.
	Gathers bool
	// Place orders a group's line, and is when the event joined it, in microseconds. It is 0 outside the line.
	// The store sets it, and Waits.
	Place int64
	Waits Obstacle
}

// Grouped reports whether the event belongs to a group.
func (t Turn) Grouped() bool { return t.Group != idempotency.Digest{} }

// HoldsGroup reports whether the event is a dead letter for which its group waits.
func (s Status) HoldsGroup() bool { return s.State == Dead && s.Place != 0 }

// Obstacle is what keeps a pending event out of its route's schedule.
type Obstacle int

// The obstacles. Their numbers are stored.
const (
	NoObstacle Obstacle = iota
	// Behind means that an earlier event of its group is not done.
	Behind
	// Parked means that its path is paused, has an open breaker, or uses its whole share of the route.
	Parked
)

// Links tie an event to the others that came of the same request, or that go in the same delivery.
type Links struct {
	// Group is the values that put the event in its group, for people.
	Group string `json:"group,omitzero"`
	// Batch is the event that delivers this one, and Members is the reverse, oldest first.
	Batch   ID   `json:"batch,omitzero"`
	Members []ID `json:"members,omitzero"`
	Part    Part `json:"part,omitzero"`
	// Copies are this event on its route's branches, and CopyOf is the reverse.
	Copies []ID `json:"copies,omitzero"`
	CopyOf ID   `json:"copy_of,omitzero"`
}

// MayBeBatch reports whether the event has members, or can no longer tell.
func (e *Event) MayBeBatch() bool { return len(e.Progress.Links.Members) > 0 || e.Progress.LinksLost }

// Weight is how many of senders' events an event stands for: a batch's members, or else itself.
func (l Links) Weight() int64 { return int64(max(len(l.Members), 1)) }

// Part places an event in the request that it was split from.
type Part struct {
	// Original names the request. The ids of its parts count up from it.
	Original ID `json:"original"`
	// Number counts from 1, over all of the request's Count elements.
	Number int `json:"number"`
	Count  int `json:"count"`
}

// Path is a path as a route tells it from its others.
type Path struct {
	Digest idempotency.Digest
	// Name is percent-encoded, and cut short if it is long.
	Name string
}

const maxPathName = 256

// PathOf takes a percent-decoded path.
func PathOf(path string) Path {
	normal := idempotency.NormalizePath(path)
	name := (&url.URL{Path: normal}).EscapedPath()
	return Path{Digest: idempotency.Sum(normal), Name: name[:min(len(name), maxPathName)]}
}

// PathName returns the name of the event's path, or "" if its request is damaged.
func (e *Envelope) PathName() string {
	target, err := url.ParseRequestURI(e.Request.URI)
	if err != nil {
		return ""
	}
	return PathOf(target.Path).Name
}
