// Package metrics defines hookguard's Prometheus metrics. Labels come from the
// configuration or from fixed sets, never from a sender.
package metrics

import "github.com/prometheus/client_golang/prometheus"

const prefix = "caddy_hookguard_"

// Set holds the counters. One set outlives every reload.
type Set struct {
	Requests      *prometheus.CounterVec
	MissingKeys   *prometheus.CounterVec
	BadSignatures *prometheus.CounterVec
	Attempts      *prometheus.CounterVec
	StoreErrors   *prometheus.CounterVec
}

// New returns a set at zero.
func New() *Set {
	return &Set{
		Requests:      counter("requests_total", "Guarded requests, by what the sender was told.", "route", "result"),
		MissingKeys:   counter("missing_keys_total", "Requests that had no key.", "route"),
		BadSignatures: counter("signature_failures_total", "Requests that failed verification.", "route", "reason"),
		Attempts:      counter("attempts_total", "Delivery attempts, by outcome.", "route", "outcome"),
		StoreErrors:   counter("store_errors_total", "Calls to the store that failed.", "route"),
	}
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

// Collectors returns what to register.
func (s *Set) Collectors() []prometheus.Collector {
	return []prometheus.Collector{s.Requests, s.MissingKeys, s.BadSignatures, s.Attempts, s.StoreErrors}
}
