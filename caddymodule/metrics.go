package caddymodule

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/store"
)

// counters outlive reloads, which give Caddy a new registry each.
var counters = metrics.New()

func (a *App) registerMetrics(registry *prometheus.Registry) error {
	for _, collector := range append(counters.Collectors(), metrics.Gauges(a.readGauges)) {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}

func (a *App) readGauges() metrics.Reading {
	reading := metrics.Reading{Stats: map[string]store.Stats{}}
	// A store that can't be opened reads as down.
	_ = a.withEngine(func(e *delivery.Engine) {
		ctx, cancel := context.WithTimeout(context.Background(), delivery.StoreTimeout)
		defer cancel()
		reading.Spooled = e.Spooled(ctx) // first, since a silent store uses up the time
		routes, err := e.RouteStats(ctx)
		reading.StoreUp = err == nil && !e.StoreFailing()
		for _, r := range routes {
			reading.Stats[r.Name] = r.Stats
		}
	})
	return reading
}
