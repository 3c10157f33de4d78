package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// Instance is a process that uses the store.
type Instance struct {
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started_at"`
	// Configured is when it last changed its routes, or how they identify events.
	Configured time.Time `json:"configured_at"`
	Seen       time.Time `json:"seen_at"`
	// Routes has route.Route.Identity for each.
	Routes map[string]string `json:"routes"`
}

// Name is for people.
func (i Instance) Name() string { return fmt.Sprintf("%s (pid %d)", i.Host, i.PID) }

// Describe says it in words.
func (i Instance) Describe() string {
	return fmt.Sprintf("%s, up since %s, seen %s ago, routes: %d", i.Name(), i.Started.Format(time.DateTime+" UTC"), max(time.Since(i.Seen), 0).Round(time.Second), len(i.Routes))
}

// Instances are those that were seen lately, the oldest first.
type Instances []Instance

const (
	// An instance renews its entry after heartbeat, and counts as gone after goneAfter.
	heartbeat, goneAfter = 5 * time.Second, 30 * time.Second
	maxInstances         = 200
)

var rosterKey = idempotency.Sum("instances")

// Difference says how instances that run side by side identify a route's events, or returns "" if they agree.
func (all Instances) Difference(name string) string {
	for i, a := range all {
		for _, b := range all[i+1:] {
			// One that was killed stays listed for a while, but is not seen after its successor has begun.
			together := a.Seen.After(b.Configured) && b.Seen.After(a.Configured)
			if first, second := a.Routes[name], b.Routes[name]; together && first != second && first != "" && second != "" {
				first, second = Contrast(first, second)
				return fmt.Sprintf("%s has %s, and %s has %s", a.Name(), first, b.Name(), second)
			}
		}
	}
	return ""
}

// Contrast cuts two identities down to the lines that differ.
func Contrast(a, b string) (onlyA, onlyB string) {
	only := func(own, other string) string {
		lines := slices.DeleteFunc(strings.Split(own, "\n"), func(line string) bool { return slices.Contains(strings.Split(other, "\n"), line) })
		return cmp.Or(strings.Join(lines, "; "), "no such line")
	}
	return only(a, b), only(b, a)
}

// Roster lists the instances that share a store.
type Roster struct {
	// Records is nil for a store that only this process can have.
	Records store.Records
	self    Instance
}

// Process is what a roster says of this process. It outlives reloads.
type Process struct {
	id      string
	started time.Time
}

// NewProcess is for a process that has just opened its store.
func NewProcess() Process { return Process{event.NewToken(), time.Now().UTC()} }

// NewRoster returns the roster of a configuration. records may be nil.
func NewRoster(records store.Records, p Process, routes route.Table) *Roster {
	host, _ := os.Hostname() // it is only for people
	self := Instance{ID: p.id, Host: host, PID: os.Getpid(), Started: p.started, Configured: p.started, Routes: map[string]string{}}
	for name, r := range routes {
		self.Routes[name] = r.Identity
	}
	return &Roster{Records: records, self: self}
}

func (r *Roster) update(ctx context.Context, change func(*Instances) bool) (Instances, error) {
	if r.Records == nil {
		self := r.self
		self.Seen = time.Now().UTC()
		return Instances{self}, nil
	}
	return store.Update(ctx, r.Records, rosterKey, goneAfter, func(all *Instances) bool {
		*all = slices.DeleteFunc(*all, func(i Instance) bool { return time.Since(i.Seen) > goneAfter })
		return change(all)
	})
}

func (r *Roster) isSelf(i Instance) bool { return i.ID == r.self.ID }

// List changes nothing.
func (r *Roster) List(ctx context.Context) (Instances, error) {
	return r.update(ctx, func(*Instances) bool { return false })
}

// Join enters this instance or renews its entry, and lists all.
func (r *Roster) Join(ctx context.Context) (Instances, error) {
	return r.update(ctx, func(all *Instances) bool {
		self, i := r.self, slices.IndexFunc(*all, r.isSelf)
		self.Seen = time.Now().UTC()
		switch self.Configured = self.Seen; {
		case i < 0 && len(*all) >= maxInstances:
			return false
		case i < 0:
			*all = append(*all, self)
			return true
		case maps.Equal((*all)[i].Routes, self.Routes):
			if self.Configured = (*all)[i].Configured; self.Seen.Sub((*all)[i].Seen) < heartbeat {
				return false
			}
		}
		(*all)[i] = self
		return true
	})
}

// Leave is for a process that exits.
func (r *Roster) Leave(ctx context.Context) error {
	_, err := r.update(ctx, func(all *Instances) bool {
		listed := slices.ContainsFunc(*all, r.isSelf)
		*all = slices.DeleteFunc(*all, r.isSelf)
		return listed
	})
	return err
}
