package caddymodule

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/metrics"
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

func (a *App) readGauges() (reading metrics.Reading) {
	_ = a.withEngine(func(e *engine.Engine) { reading = e.Monitor.Gauges() }) // a store that can't be opened reads as down
	return reading
}
