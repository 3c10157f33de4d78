package admin

import (
	"net/http"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/triage"
)

// probes are the endpoints that try a configuration's outside services. They need no store.
type probes struct{ config engine.Config }

// Probes returns those endpoints alone, for a configuration that isn't running.
func Probes(c engine.Config) *http.ServeMux {
	p := probes{config: c}
	mux := http.NewServeMux()
	mux.Handle("POST /alerts/test", endpoint(c.Log, p.testAlert))
	mux.Handle("GET /triage", endpoint(c.Log, p.gate))
	mux.Handle("POST /triage", endpoint(c.Log, p.assess))
	return mux
}

// AlertTest is the answer to POST /alerts/test.
type AlertTest struct {
	Channels []alert.Result `json:"channels"`
}

func (p probes) testAlert(r *http.Request) (AlertTest, error) {
	if len(p.config.Alerts.Channels) == 0 {
		return AlertTest{}, operator.RefusedError("no alert channel is configured: add an alert line to the global hookguard block")
	}
	return AlertTest{Channels: sendTestAlert(r.Context(), p.config)}, nil
}

// Gate is the answer to GET /triage.
type Gate struct {
	MinConfidence float64 `json:"min_confidence"`
}

func (p probes) gate(*http.Request) (Gate, error) {
	if p.config.Judge == nil {
		return Gate{}, operator.RefusedError("no triage is configured: add a triage line to the global hookguard block")
	}
	return Gate{MinConfidence: p.config.Gate.MinConfidence}, nil
}

func (p probes) assess(r *http.Request) (triage.Verdict, error) {
	failure, err := decode[triage.Failure](r)
	if err != nil {
		return triage.Verdict{}, err
	}
	return triage.Assess(r.Context(), p.config.Judge, failure), nil
}
