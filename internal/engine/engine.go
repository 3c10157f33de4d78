// Package engine puts the parts of one configuration together, and starts and stops them. It decides nothing about an event.
package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/backup"
	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/gather"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/n8naudit"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/seen"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/move"
	"github.com/hookguard/hookguard/internal/store/spool"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/triage"
)

// Config is one configuration's settings.
type Config struct {
	Routes route.Table
	// Judge may be nil.
	Judge triage.Judge
	Gate  triage.Gate
	// Rules has the admin's own rules before the built-in ones. It may be nil.
	Rules triage.Judge
	// N8n may be nil. SafeWorkflows holds the ids of the retry-safe ones.
	N8n           *n8n.Client
	SafeWorkflows map[string]bool
	// Watch lists the workflows whose failures are looked for. It needs the route of error reports.
	Watch []string
	// GuardOf may be nil.
	GuardOf    n8naudit.GuardOf
	Alerts     alert.Config
	Thresholds monitor.Thresholds
	// Reminders may be nil.
	Reminders *deadletter.Reminders
	// ConsoleURL is where alerts link to, or "".
	ConsoleURL string
	// Access has the rules of all consoles, to check them. Each console applies its own.
	Access []access.Rule
	// Notices are those of this configuration, so a reload clears them. It may be nil.
	Notices *notice.Board
	Log     *zap.Logger
	Metrics *metrics.Set
}

// Engine runs one configuration.
type Engine struct {
	Desk
	Receiver *delivery.Receiver
	Seen     seen.Keys

	queues *worker.Queues
	group  *worker.Group
	// cutOvertime is called once Drain has waited for as long as an attempt may take.
	cutOvertime func()
	// duties run from Start to Stop.
	duties []func(context.Context)
	// doneWithFile lets a later configuration move this one's file, and release gives back the stores.
	doneWithFile func()
	release      func() error
}

// New returns an engine that accepts events at once, and retries them after Start.
func New(backends Backends, c Config) *Engine {
	main := backends.Main
	c.Notices = cmp.Or(c.Notices, new(notice.Board))
	c.Alerts.Routes = c.Routes
	e := &Engine{Desk: Desk{Config: c, Store: main.store}, queues: &main.queues, group: worker.NewGroup(), doneWithFile: func() {}, release: func() error { return nil }}
	if main.source != nil {
		e.doneWithFile = main.source.Use()
	}
	for _, r := range c.Routes {
		if sharded, ok := main.store.(store.Sharded); ok && r.BranchOf != "" {
			sharded.AddBranch(r.Name)
		}
	}
	if backends.Former != nil {
		e.moving = move.Begin(backends.Former.source, main.store)
		e.Store = e.moving
		e.duties = append(e.duties, func(ctx context.Context) { e.moving.Run(ctx, c.Routes, c.Log) })
	}
	client := worker.NewClient(e.Store, &main.queues, c.Log, c.Metrics)
	client.Committed = main.figures.Totals.CountEnd
	pool := &worker.Pool{Client: client, Group: e.group}
	c.Alerts.Observe = c.Metrics.ObserveAlert
	alerts := alert.NewAlerter(e.Store, &main.alerts, c.Alerts)

	e.Monitor = &monitor.Monitor{
		Client: client, Routes: c.Routes, Alerts: alerts, Memory: &main.figures, Thresholds: c.Thresholds, ConsoleURL: c.ConsoleURL, Files: backends.damage,
	}
	e.Monitor.Settings, _ = main.store.(store.Configurable)
	if e.Monitor.Roster = monitor.NewRoster(nil, main.process, c.Routes); main.source == nil {
		e.Monitor.Roster.Records = e.Store
	}
	e.Receiver = &delivery.Receiver{Pool: pool, Senders: &main.senders, Traffic: e.Monitor.Meter()}
	e.Seen = seen.Keys{Pool: pool}
	e.duties = append(e.duties, alerts.Run, e.Monitor.Run)
	e.addWorkers(pool, alerts, main)
	if backends.Spool != nil {
		e.addSpool(backends.Spool)
	}
	if c.Reminders != nil {
		e.addReminders(client, alerts)
	}
	e.addPeople(alerts, backends)
	return e
}

// addPeople comes last, since it puts a time limit on Store.
func (e *Engine) addPeople(alerts *alert.Alerter, backends Backends) {
	e.Archiver = backup.Archiver{Store: e.Store, Routes: e.Routes, Accept: e.Receiver.AcceptSpooled, Restoring: &backends.Main.restoring}
	if backends.Spool != nil {
		e.Archiver.Spool = backends.Spool.source.Source
	}
	e.Store = store.Impatient{Store: e.Store}
	e.Finder = &search.Finder{Store: e.Store, RouteNames: e.Monitor.RouteNames, Busy: e.Monitor.Meter().Busy, Pace: new(search.Pace)}
	e.Operator = &operator.Operator{Client: worker.NewClient(e.Store, e.queues, e.Log, e.Metrics), Routes: e.Routes, CanResume: e.N8n != nil}
	e.Pauses, e.FlushTotals = pause.Switch{Client: e.Operator.Client}, e.Monitor.FlushTotals
	e.Monitor.Pauses = &pause.Keeper{Switch: e.Pauses, Alerts: alerts, ConsoleURL: e.ConsoleURL}
	e.Eraser = operator.NewEraser(e.Operator, alerts)
}

func (e *Engine) addWorkers(pool *worker.Pool, alerts *alert.Alerter, main *Backend) {
	client := pool.Client
	executions := &n8nrun.Executions{
		Client: client, N8n: n8nrun.NewMirror(client, e.N8n), SafeWorkflows: e.SafeWorkflows, Rules: e.Rules,
		API: &n8nrun.Health{Client: client, Alerts: alerts, Patience: e.Thresholds.For},
	}
	exit := make(chan struct{})
	e.cutOvertime = sync.OnceFunc(func() { close(exit) })
	deliverer := &delivery.Deliverer{Client: client, Senders: &main.senders, Traffic: e.Monitor.Meter(), Resumer: executions, Notices: e.Notices, Exit: exit}
	triager := &deadletter.Triager{
		Client: client, Senders: &main.senders, Runs: n8nrun.Settler{Executions: executions, Deliverer: deliverer, Routes: e.Routes}, Judge: e.Judge, Gate: e.Gate,
	}
	notifier := &deadletter.Notifier{Client: client, Alerts: alerts, Notices: e.Notices, ConsoleURL: e.ConsoleURL, CanResume: e.N8n != nil}
	quarantine := deadletter.Quarantine{Client: client, Routes: e.Routes}
	pool.Handlers = [event.Tasks]worker.Handler{
		event.AttemptTask: gather.Gatherer{Pool: pool, Send: deliverer.Attempt}.Attempt,
		event.TriageTask:  triager.Triage, event.AlertTask: notifier.Alert, event.OnFailureTask: notifier.OnFailure,
	}
	pool.Damaged = quarantine.Take
	e.Runs = n8nrun.NewFollower(n8nrun.Follower{Executions: executions, Deliverer: deliverer, Routes: e.Routes, Blind: &main.blind, Damaged: quarantine.Take})
	deliverer.Follower = e.Runs
	e.duties = append(e.duties, e.Runs.Run)
	if e.N8n != nil {
		e.duties = append(e.duties, n8nrun.Watcher{Executions: executions, Receiver: e.Receiver, Routes: e.Routes, Workflows: e.Watch}.Run)
	}
	if main.file != nil {
		e.duties = append(e.duties, func(ctx context.Context) { quarantine.TakeAll(ctx, main.file.Damage().Events) })
	}
}

func (e *Engine) addSpool(b *Backend) {
	s := &spool.Spool{File: b.source.Source, Routes: e.Routes, Log: e.Log}
	e.Receiver.Spool, e.Monitor.Spool = s, s
	e.duties = append(e.duties, func(ctx context.Context) { s.Drain(ctx, e.Receiver.AcceptSpooled) })
}

func (e *Engine) addReminders(client *worker.Client, alerts *alert.Alerter) {
	fallback := alert.NewOutbox(e.Store, alert.Config{
		Name: "fallback", Channels: e.Reminders.Fallback, Routes: e.Routes, Interval: e.Alerts.Interval, Log: e.Log,
		Observe: func(channel string, err error) { e.Metrics.ObserveAlert("fallback-"+channel, err) },
	})
	reminder := &deadletter.Reminder{
		Reminders: *e.Reminders, Client: client, Alerts: alerts, Escalations: fallback, ConsoleURL: e.ConsoleURL,
		Audiences: alert.Audiences(slices.Concat(e.Alerts.Channels, e.Reminders.Fallback), e.Routes),
	}
	e.Monitor.AfterRound = reminder.Remind
	e.duties = append(e.duties, func(ctx context.Context) { fallback.Run(ctx.Done()) })
}

// Start begins to work through every route's schedules.
func (e *Engine) Start() {
	for _, r := range e.Routes {
		e.Metrics.AddRoute(r.Name)
		e.group.Go(func(ctx context.Context) { e.Receiver.Pool.Dispatch(ctx, r) })
	}
	for _, channel := range alert.Names(e.Alerts.Channels) {
		e.Metrics.AddChannel(channel)
	}
	for _, gap := range e.Gaps() {
		e.Log.Warn(gap.What, zap.String("fix", gap.Fix))
	}
	for _, duty := range e.duties {
		e.group.Go(duty)
	}
}

// Stop ends the taking of new work. Events are still accepted and stored.
func (e *Engine) Stop() {
	e.group.Stop()
	if e.moving != nil {
		e.moving.Stop()
	}
}

// Close waits until the work of a stopped engine is done and stored, and then gives back its stores.
// While a store is down that lasts, since a result that is dropped means an attempt that is repeated.
func (e *Engine) Close() error {
	e.group.Wait()
	e.Monitor.Flush()
	e.doneWithFile()
	return e.release()
}

// Drain waits for a stopped engine's work, up to the longest timeout of a route, counted
// from since, and time to store the result. It reports whether all was done.
func (e *Engine) Drain(since time.Time) bool {
	var longest time.Duration
	for _, r := range e.Routes {
		longest = max(longest, r.Timeout)
	}
	left, done := max(time.Until(since.Add(longest)), 0), make(chan struct{})
	defer time.AfterFunc(left, e.cutOvertime).Stop()
	go func() {
		e.group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(left + 2*store.Timeout):
		return false
	}
}

// SignOff stores the last counts of a process that exits, and takes it off the list of instances.
func (e *Engine) SignOff() {
	var both sync.WaitGroup
	both.Go(e.Monitor.Flush)
	_ = e.Monitor.Client.Call("", e.Monitor.Roster.Leave) // or else its entry expires
	both.Wait()
}
