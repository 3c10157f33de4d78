package retrypolicy

import (
	"net/http"
	"slices"
	"time"
)

// Signal is what an outcome says of the upstream's health.
type Signal string

const (
	// NoSignal says nothing.
	NoSignal Signal = ""
	// Healthy means the upstream answered, even if with a workflow's error.
	Healthy Signal = "healthy"
	// Down means the upstream could not be reached.
	Down Signal = "down"
	// Overloaded means the upstream is there but can't cope.
	Overloaded Signal = "overloaded"
)

// DownProbeInterval is the wait between probes of an upstream that is down.
// It is short because such a probe costs the upstream nothing.
const DownProbeInterval = time.Second

const statusOverloaded = 529

// Signal returns what the outcome says of the upstream's health. A timeout or
// a lost connection counts as the 504 or 502 that a proxy would make of it.
func (o Outcome) Signal() Signal {
	switch o.Class {
	case Delivered:
		return Healthy
	case Unavailable:
		return Down
	}
	switch o.Status {
	case 0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable,
		http.StatusGatewayTimeout, statusOverloaded:
		return Overloaded
	}
	return Healthy
}

// Breaker holds the rules of a circuit breaker. The zero value never opens.
type Breaker struct {
	// Threshold is how many different events in a row must find the upstream unwell.
	Threshold int
	// Cooldown is the wait before an overloaded upstream is probed.
	Cooldown time.Duration
}

// BreakerState is the state of one breaker. The zero value is closed.
type BreakerState struct {
	// Tripped lists the events that have found the upstream unwell, in a row.
	Tripped []string `json:"tripped,omitzero"`
	// ProbeAt is when one probe may go out. It is zero while the breaker is closed.
	ProbeAt time.Time `json:"probe_at,omitzero"`
}

// Open reports whether attempts are held back.
func (s BreakerState) Open() bool { return !s.ProbeAt.IsZero() }

// Observe returns the state after an attempt for the given event. While the
// breaker is open only its probe counts, since other attempts began before.
func (b Breaker) Observe(s BreakerState, eventID string, signal Signal, probe bool, now time.Time) BreakerState {
	switch {
	case b.Threshold == 0:
		return BreakerState{}
	case signal == NoSignal, s.Open() && !probe:
		return s
	case signal == Healthy:
		return BreakerState{}
	}
	if !s.Open() {
		if !slices.Contains(s.Tripped, eventID) {
			s.Tripped = append(slices.Clip(s.Tripped), eventID)
		}
		if len(s.Tripped) < b.Threshold {
			return s
		}
	}
	if signal == Down {
		return BreakerState{ProbeAt: now.Add(min(DownProbeInterval, b.Cooldown))}
	}
	return BreakerState{ProbeAt: now.Add(b.Cooldown)}
}
