package n8nrun

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

const (
	// A look at n8n begins every lookPause. Once nothing has happened for slowAfter, or the API fails, slowPause is between two.
	lookPause, slowPause, slowAfter = 350 * time.Millisecond, time.Second, 10 * time.Second
	// busyPage is how many busy events of a route one look deals with. More take turns.
	busyPage = 1000
	// Each waitingEvery, n8n is asked about waitingPage of a route's events whose executions wait.
	waitingEvery, waitingPage = 2 * time.Second, 20
	// writers changes share the store's commits.
	writers = 32
)

// Follower follows the running events to the ends of their executions. Of all instances, one does so at a time.
type Follower struct {
	*Executions
	Deliverer *delivery.Deliverer
	Routes    route.Table
	// Blind has the blind spots that this process has met. It outlives reloads.
	Blind *notice.Board
	// Damaged takes an event whose stored record is damaged.
	Damaged worker.Handler

	woken chan struct{}
}

// NewFollower completes a follower.
func NewFollower(f Follower) *Follower {
	f.woken = make(chan struct{}, 1)
	return &f
}

// Wake implements delivery.Follower.
func (f *Follower) Wake() {
	select {
	case f.woken <- struct{}{}:
	default:
	}
}

// AnsweredEarly implements delivery.Follower.
func (f *Follower) AnsweredEarly(r *route.Route) {
	if f.unaware(r) {
		f.Blind.Post(earlyAnswer(r.Name), f.Client.Log)
	}
}

// unaware reports whether the route is not followed, and nobody has asked for that.
func (f *Follower) unaware(r *route.Route) bool { return f.N8n == nil && !r.NoFollow && !r.NoResume }

// Run follows until the context ends. It calls n8n only while an event is running.
func (f *Follower) Run(ctx context.Context) {
	var followed, others []*route.Route
	// Instances that differ in their routes each follow their own.
	name := []string{"follower"}
	for _, key := range f.Routes.Names() {
		if r := f.Routes[key]; f.Follows(r) {
			followed, name = append(followed, r), append(name, key)
		} else {
			others = append(others, r)
		}
	}
	custody := custody{Follower: f, followed: followed, others: others, unclaimed: map[string]int{}}
	for ctx.Err() == nil {
		custody.check(ctx)
		if slices.ContainsFunc(followed, f.hasRunning) {
			lead(ctx, f.Client, idempotency.Sum(name...), func(ctx context.Context) { f.followAll(ctx, followed, custody.check) })
		}
		// Another instance may be leading, and must not be challenged for every event.
		worker.Sleep(ctx, lookPause)
		select {
		case <-ctx.Done():
		case <-f.woken:
		case <-time.After(slowPause):
		}
	}
}

func (f *Follower) list(q store.Query) (events []*event.Event) {
	_ = f.Client.Call(q.Route, func(ctx context.Context) (err error) { // the store's failures have an alert of their own
		events, err = f.Client.List(ctx, q)
		return err
	})
	return events
}

func (f *Follower) hasRunning(r *route.Route) bool {
	return len(f.list(store.Query{Route: r.Name, State: event.Running, Limit: 1})) > 0
}

// pages goes round the running events of each route, a page at a time.
type pages struct {
	store.Query
	before map[string]string
}

func (f *Follower) nextPage(p *pages, routes []*route.Route) (events []*event.Event) {
	for _, r := range routes {
		q := p.Query
		q.Route, q.Before = r.Name, p.before[r.Name]
		page := f.list(q)
		if delete(p.before, r.Name); len(page) == q.Limit {
			p.before[r.Name] = page[len(page)-1].ID.Serial()
		}
		for _, ev := range page {
			if ev.NeedsQuarantine() {
				f.Damaged(r, store.Job{Event: ev})
			} else if ev.State == event.Running {
				events = append(events, ev)
			}
		}
	}
	return events
}

// followAll returns once no event is running.
func (f *Follower) followAll(ctx context.Context, routes []*route.Route, meanwhile func(context.Context)) {
	busyPages := pages{store.Query{State: event.Running, Busy: true, Limit: busyPage}, map[string]string{}}
	allPages := pages{store.Query{State: event.Running, Limit: waitingPage}, map[string]string{}}
	memory := newMemory()
	var askedWaiting time.Time
	for pause := time.Duration(0); worker.Sleep(ctx, pause); meanwhile(ctx) {
		began, busy := time.Now(), f.nextPage(&busyPages, routes)
		if len(busy) == 0 && !slices.ContainsFunc(routes, f.hasRunning) {
			return
		}
		var err error
		if len(busy) > 0 {
			err = f.look(ctx, busy, memory)
			f.API.Note(err)
		}
		if errors.Is(err, n8n.ErrTooOld) {
			f.release(ctx, routes, "this n8n is too old for its runs to be followed")
		}
		if err == nil && time.Since(askedWaiting) >= waitingEvery {
			err = f.rouse(ctx, f.nextPage(&allPages, routes))
			askedWaiting = time.Now()
		}
		if pause = lookPause - time.Since(began); err != nil || time.Since(memory.changed) > slowAfter {
			pause = slowPause
		}
	}
}

// rouse makes busy again the events whose executions no longer wait.
func (f *Follower) rouse(ctx context.Context, events []*event.Event) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, ev := range events {
		if ev.Busy() {
			continue
		}
		run, waits := &ev.Progress.Run, true
		for _, id := range awaited(ev) {
			x, err := f.N8n.Peek(ctx, id)
			if f.API.Note(err); errors.Is(err, n8n.ErrNotDone) || ctx.Err() != nil {
				return err
			}
			waits = waits && err == nil && x.State == n8n.StatusWaiting
		}
		if !waits {
			run.BusySince = time.Now().UTC()
		}
		if !waits || renewSeen(ev) {
			f.Client.Save(f.Routes[ev.ID.Route()], event.Reschedule(*ev, event.Never))
		}
	}
	return nil
}

// awaited returns the executions whose ends a running event waits for, or nothing if they aren't known yet.
func awaited(ev *event.Event) []string {
	run := ev.Progress.Run
	if run.Root != "" {
		return []string{run.Fault.Execution}
	}
	return run.Suspects
}

func inParallel[T any](all []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(writers)
	for _, one := range all {
		group.Go(func() error {
			do(one)
			return nil
		})
	}
	_ = group.Wait() // none fails
}
