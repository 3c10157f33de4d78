package engine

import (
	"fmt"
	"maps"
	"strings"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/backup"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/move"
	"github.com/hookguard/hookguard/internal/worker"
)

// Desk is all that people work with. The engine's own is the admin's.
type Desk struct {
	Config
	// Grant is nil for the admin.
	Grant *access.Grant
	// Store is impatient.
	Store    store.Store
	Finder   *search.Finder
	Eraser   operator.Eraser
	Archiver backup.Archiver
	Operator *operator.Operator
	Monitor  *monitor.Monitor
	Runs     *n8nrun.Follower
	Pauses   pause.Switch
	// FlushTotals brings the stored totals up to date with this instance's.
	FlushTotals func()

	// Rehearsal marks a configuration that is only being checked.
	Rehearsal bool

	// moving is nil unless a file is moved into the store.
	moving *move.Store
}

// Moving reports whether a file is still to be emptied into the store.
func (d *Desk) Moving() bool { return d.moving != nil && d.moving.Moving() }

// DeskOf returns a user's desk, or nil if the rules give that user none.
//
// This is where access is enforced. Each part is made anew, on a confined store, so one that is added to Desk is missing here until it is confined too.
func (e *Engine) DeskOf(user string, rules []access.Rule) *Desk {
	g, admitted := access.GrantOf(user, rules, e.Routes)
	if !admitted {
		return nil
	}
	routes := maps.Clone(e.Routes)
	maps.DeleteFunc(routes, func(name string, _ *route.Route) bool { return !g.Sees(name) })
	d := &Desk{
		Config: Config{Routes: routes, Judge: e.Judge, Gate: e.Gate, Log: e.Log},
		Grant:  g, Store: access.Confine(e.Store, g), Eraser: e.Eraser.For(g), moving: e.moving,
		Runs: &n8nrun.Follower{Executions: e.Runs.Executions},
	}
	client := worker.NewClient(d.Store, e.queues, e.Log, e.Metrics)
	d.Monitor = e.Monitor.Confined(g, client, routes)
	d.Finder = &search.Finder{Store: d.Store, RouteNames: d.Monitor.RouteNames, Busy: e.Finder.Busy, Pace: e.Finder.Pace}
	d.Operator = &operator.Operator{Client: client, Routes: routes, CanResume: e.Operator.CanResume, Grant: g}
	d.Pauses, d.FlushTotals = pause.Switch{Client: client, Grant: g}, e.FlushTotals
	if d.Archiver.Store = d.Store; g.ActsOn(access.Everything) {
		d.Archiver = e.Archiver
	}
	return d
}

// Gaps finds what is wrong between the routes and the lines that name them.
func (c Config) Gaps() []notice.Notice {
	gaps := c.Alerts.Gaps()
	for _, rule := range c.Access {
		if unknown := c.Routes.Unknown(rule.Routes); len(unknown) > 0 {
			gaps = append(gaps, notice.Notice{
				What: fmt.Sprintf("the console's access for %s names routes that are not configured: %s", rule.User, strings.Join(unknown, ", ")), Fix: "Correct that line.",
			})
		}
	}
	return gaps
}
