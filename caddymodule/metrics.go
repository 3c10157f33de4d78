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
	for _, collector := range append(counters.Collectors(), metrics.Gauges(a.routeStats)) {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}

func (a *App) routeStats() (stats map[string]store.Stats, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), delivery.StoreTimeout)
	defer cancel()
	var routes []delivery.RouteStats
	if openErr := a.withEngine(func(e *delivery.Engine) { routes, err = e.RouteStats(ctx) }); openErr != nil {
		return nil, openErr
	}
	stats = map[string]store.Stats{}
	for _, r := range routes {
		stats[r.Name] = r.Stats
	}
	return stats, err
}
