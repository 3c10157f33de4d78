// Package caddymodule plugs hookguard into Caddy: the app, the HTTP handlers,
// their Caddyfile syntax, the admin API and the command line.
package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/triage"
)

const appName = "hookguard"

func init() {
	caddy.RegisterModule(new(App))
	// For a last configuration that has no hookguard, and so no Stop.
	caddy.OnExit(func(context.Context) {
		drain()
		// Only now has every server answered its last request.
		for e := range engines.Range {
			e.(*engine.Engine).SignOff()
		}
	})
}

// engines holds every configuration's engine until it is closed, and whether an exit has waited for it.
var engines sync.Map

// App holds what all routes share, and runs their deliveries.
type App struct {
	// Where events are kept. Default: a file in Caddy's data directory.
	Store *StoreConfig `json:"store,omitempty"`
	// Where routes with on_store_error spool keep events. Default: a file in Caddy's data directory.
	SpoolFile string `json:"spool_file,omitempty"`
	// How long an instance owns an attempt without renewing its claim. A dead
	// instance's events are taken over after it. Default: 30s.
	Lease caddy.Duration `json:"lease,omitempty"`
	// How exhausted failures are judged. Default: they aren't.
	Triage *TriageConfig `json:"triage,omitempty"`
	// Where people are told of failures.
	Alerts []*AlertConfig `json:"alerts,omitempty"`
	// The least time between two messages of one kind. Default: 5m.
	AlertInterval caddy.Duration `json:"alert_interval,omitempty"`
	// When a route's errors, latency or backlog alert.
	AlertWhen *AlertWhen `json:"alert_when,omitempty"`
	// Reminders of events that wait for a person. Default: none.
	Review *Review `json:"review,omitempty"`
	// The console's public address, for links in alerts.
	ConsoleURL string `json:"console_url,omitempty"`
	// The n8n whose executions are followed and resumed. Default: none, so a 2xx counts as delivered, and retries send the event again.
	N8n *N8nConfig `json:"n8n,omitempty"`

	where  engine.Places
	config engine.Config
	// options holds each route's options, to compare when its name recurs.
	options map[string]string
	nested  []*caddyhttp.Subroute
	// servers are those that have a route.
	servers map[*caddyhttp.Server]bool

	mu      sync.Mutex
	users   int
	engine  *engine.Engine
	stopped bool
}

// CaddyModule implements caddy.Module.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

func (a *App) check() error {
	if a.Lease != 0 && time.Duration(a.Lease) < time.Second {
		return errors.New("lease must be at least 1s")
	}
	return errors.Join(a.Store.check(), a.Triage.check(), checkAlerts(a.Alerts), checkDuration("alert_interval", a.AlertInterval), a.N8n.check(),
		valueOf(a.AlertWhen).check(), valueOf(a.Review).check(), checkConsoleURL(a.ConsoleURL))
}

// Provision implements caddy.Provisioner. It opens nothing, since `caddy
// validate` runs it beside a live instance.
func (a *App) Provision(ctx caddy.Context) (err error) {
	if err := a.configure(ctx.Logger()); err != nil {
		return err
	}
	if a.where, err = a.places(); err != nil {
		return err
	}
	a.options, a.servers, a.config.GuardOf = map[string]string{}, map[*caddyhttp.Server]bool{}, a.guardOf
	if len(a.config.Watch) > 0 {
		if err := a.addRoute(n8nrun.NewReportRoute(), reportOptions); err != nil {
			return err
		}
	}
	return a.registerMetrics(ctx.GetMetricsRegistry())
}

// configure builds the engine's settings, less the routes.
func (a *App) configure(log *zap.Logger) (err error) {
	if err := a.check(); err != nil {
		return err
	}
	a.config = engine.Config{
		Routes: route.Table{}, Gate: triage.DefaultGate(), Log: log, Metrics: counters, Notices: new(notice.Board),
		Alerts: alert.Config{Interval: 5 * time.Minute, Log: log},
	}
	c := &a.config
	override(&c.Alerts.Interval, time.Duration(a.AlertInterval))
	if c.Alerts.Channels, err = buildChannels(a.Alerts); err != nil {
		return err
	}
	if c.Judge, err = a.Triage.judge(log); err != nil {
		return err
	}
	if valueOf(a.Triage).Provider == rulesProvider {
		c.Rules = c.Judge
	}
	overridePointer(&c.Gate.MinConfidence, valueOf(a.Triage).MinConfidence)
	if delays := valueOf(a.Triage).Delays; len(delays) > 0 {
		c.Gate.Delays = nil
		for _, delay := range delays {
			c.Gate.Delays = append(c.Gate.Delays, time.Duration(delay))
		}
	}
	if a.ConsoleURL != "" {
		if c.ConsoleURL, err = resolve("console_url", a.ConsoleURL); err != nil {
			return err
		}
	}
	c.Thresholds = valueOf(a.AlertWhen).thresholds()
	return errors.Join(checkConsoleURL(c.ConsoleURL), a.Review.configure(c), a.N8n.configure(c))
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

func (a *App) addRoute(r *route.Route, options string) error {
	override(&r.Limits.Lease, time.Duration(a.Lease))
	earlier, recurs := a.options[r.Name]
	if !recurs {
		a.config.Routes[r.Name], a.options[r.Name] = r, options
	} else if earlier != options {
		return fmt.Errorf("the route name %q is used twice with different options: rename one, or share one snippet", r.Name)
	}
	return nil
}

// acquire keeps the store open until release. Requests need that for
// themselves, because they can come before Start and outlive Cleanup.
func (a *App) acquire() (*engine.Engine, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.engine == nil {
		var err error
		if a.engine, err = engine.Open(backends, a.where, a.config); err != nil {
			return nil, err
		}
		engines.Store(a.engine, false)
		if a.stopped {
			a.engine.Stop()
		}
	}
	a.users++
	return a.engine, nil
}

func (a *App) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.users--
	a.retire()
}

// withEngine runs a request's work with the store open.
func (a *App) withEngine(work func(*engine.Engine)) error {
	e, err := a.acquire()
	if err != nil {
		return err
	}
	defer a.release()
	work(e)
	return nil
}

// retire lets go of the store once the app has stopped and its work is done.
func (a *App) retire() {
	if !a.stopped || a.users > 0 || a.engine == nil {
		return
	}
	e := a.engine
	a.engine = nil
	go func() {
		defer engines.Delete(e)
		if caddy.Exiting() {
			e.SignOff()
		}
		if err := e.Close(); err != nil {
			a.config.Log.Error("closing the store", zap.Error(err))
		}
		for _, routes := range a.nested {
			eachHandler(routes, closeIdle)
		}
	}()
}

// Start implements caddy.App.
func (a *App) Start() error { return a.withEngine((*engine.Engine).Start) }

// Stop implements caddy.App. A reload leaves attempts in flight to finish by
// themselves, and an exit waits for them.
func (a *App) Stop() error {
	a.halt()
	if caddy.Exiting() {
		drain()
	}
	return nil
}

// drain waits for the attempts of every configuration, the replaced ones too.
func drain() {
	began := time.Now()
	for key := range engines.Range {
		e := key.(*engine.Engine)
		if !engines.CompareAndSwap(e, false, true) {
			continue
		}
		e.Stop()
		if !e.Drain(began) {
			e.Log.Warn("exiting with results that could not be stored; those events will be tried again")
		}
	}
}

// Cleanup implements caddy.CleanerUpper. After a failed load it runs without Stop.
func (a *App) Cleanup() error {
	a.halt()
	return nil
}

func (a *App) halt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	if a.engine != nil {
		a.engine.Stop()
	}
	a.retire()
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
