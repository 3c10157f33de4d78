// Package monitor keeps the figures of routes, and alerts on the conditions that last.
package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// Memory is what a process knows of a store's traffic and conditions. It outlives reloads. The zero value is ready.
type Memory struct {
	// Totals has the counts for reports.
	Totals report.Tally

	matches      matches
	traffic      tally
	conditions   conditions
	arrivals     arrivals
	storeFailing atomic.Bool
}

// Spool counts the events that wait outside the store, by route.
type Spool interface {
	Counts(context.Context) map[string]int64
}

// Monitor watches the routes of one configuration.
type Monitor struct {
	Client     *worker.Client
	Routes     route.Table
	Alerts     *alert.Alerter
	Memory     *Memory
	Thresholds Thresholds
	// ConsoleURL is where alerts link to, or "".
	ConsoleURL string

	// The rest may be nil.
	Spool Spool
	// Settings is the store, if its own settings can make it unsafe.
	Settings store.Configurable
	// Files returns what is wrong with each file that is in use.
	Files  func() []store.Damage
	Roster *Roster
	Pauses *pause.Keeper
	// AfterRound gets the figures of each round in which all routes could be read.
	AfterRound func(map[string]store.Stats)

	// grant is set in one that is Confined.
	grant *access.Grant
	// stored is the store's list of routes, as it was last read.
	stored []string
	// So are these two.
	plan      pause.Plan
	instances Instances
}

// Confined returns a monitor that only tells a user's figures. It takes that user's store and routes.
func (m *Monitor) Confined(g *access.Grant, client *worker.Client, routes route.Table) *Monitor {
	confined := &Monitor{Client: client, Routes: routes, Memory: m.Memory, Spool: m.Spool, grant: g}
	if g.Sees(access.Everything) {
		confined.Roster = m.Roster
	}
	return confined
}

const roundInterval = 2 * time.Second

// Run checks the store and every route, again and again, until the context ends.
func (m *Monitor) Run(ctx context.Context) {
	m.reportDamage()
	for warned := false; ; {
		s, complete := m.readRoutes()
		m.checkStore(s)
		m.share(s.routes)
		m.checkRoutes(s.routes)
		if complete && m.AfterRound != nil {
			stats := map[string]store.Stats{}
			for _, r := range s.routes {
				stats[r.Name] = r.Stats
			}
			m.AfterRound(stats)
		}
		if complete && !warned {
			warned = true
			m.warnOfRisks(s.routes)
		}
		if !worker.Sleep(ctx, roundInterval) {
			return
		}
	}
}

// readRoutes goes on past every failure, since in a Cluster each call may go to another shard.
func (m *Monitor) readRoutes() (s survey, complete bool) {
	var registering sync.WaitGroup
	listed := m.stored
	registering.Go(func() { m.register(listed) })
	listErr := m.Client.Call("", func(ctx context.Context) error {
		names, err := m.Client.Routes(ctx)
		if err == nil {
			m.stored = names
		}
		return err
	})
	registering.Wait()
	err := m.Client.Call("", func(ctx context.Context) (err error) {
		spooled := m.Spooled(ctx)
		s, err = m.survey(ctx, union(m.stored, maps.Keys(spooled)), spooled)
		return err
	})
	return s, listErr == nil && err == nil
}

// register enters the routes that the store's list lacks, as it does after Redis has restarted empty.
// It enters one in any case, which shows an idle instance that the store refuses writes.
func (m *Monitor) register(listed []string) {
	wrote := false
	for name := range m.Routes {
		if wrote && slices.Contains(listed, name) {
			continue
		}
		wrote = true
		if m.Client.Call(name, func(ctx context.Context) error { return m.Client.Register(ctx, name) }) != nil {
			return
		}
	}
}

// StoreFailing reports whether a call to the store failed in the last few seconds. Reads may still work.
func (m *Monitor) StoreFailing() bool { return m.Memory.storeFailing.Load() }

// Risks lists the store's own settings that could lose events.
func (m *Monitor) Risks(ctx context.Context) ([]store.Risk, error) {
	if m.Settings == nil {
		return nil, nil
	}
	return m.Settings.Risks(ctx)
}

func (m *Monitor) warnOfRisks(routes []RouteStats) {
	log := m.Client.Log
	for _, r := range routes {
		if r.Stranded() > 0 {
			log.Warn("the store holds events of a route that is not configured: configure it again, or discard them",
				zap.String("route", r.Name), zap.Int64("events", r.Stranded()))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), store.Timeout)
	defer cancel()
	risks, err := m.Risks(ctx)
	if err != nil {
		log.Warn("can't check the store's durability settings", zap.Error(err))
	}
	for _, risk := range risks {
		log.Warn(risk.What + ": " + risk.Fix)
	}
}
