package delivery

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

const watchInterval = 5 * time.Second

// riskReporter is a store whose own settings can make it unsafe.
type riskReporter interface {
	Risks(ctx context.Context) ([]string, error)
}

// watch keeps the store's list of routes whole, and warns once of what could
// lose or strand events.
func (e *Engine) watch() {
	piledUp := map[string]bool{}
	for warned := false; ; {
		// Repeated, because Redis may restart empty.
		_, err := call(e, "", func(ctx context.Context) (struct{}, error) { return struct{}{}, e.register(ctx) })
		if err == nil && !warned {
			_, err = call(e, "", func(ctx context.Context) (struct{}, error) { return struct{}{}, e.warn(ctx) })
			warned = err == nil
		}
		routes, _ := call(e, "", e.RouteStats) // the dispatchers report an outage
		for _, r := range routes {
			past := r.States[event.Dead] > e.Route(r.Name).DeadAlertAt
			if past && !piledUp[r.Name] {
				e.Log.Error("dead letters are past alert_at", zap.String("route", r.Name), zap.Int64("dead", r.States[event.Dead]))
			}
			piledUp[r.Name] = past
		}
		if !e.sleep(watchInterval, nil) {
			return
		}
	}
}

func (e *Engine) register(ctx context.Context) error {
	for name := range e.Routes {
		if err := e.store.Register(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) warn(ctx context.Context) error {
	routes, err := e.RouteStats(ctx)
	if err != nil {
		return err
	}
	for _, r := range routes {
		if !r.Configured {
			e.Log.Warn("the store holds events of a route that is not configured: configure it again, or discard them",
				zap.String("route", r.Name), zap.Int64("pending", r.Undelivered()), zap.Int64("dead", r.States[event.Dead]))
		}
	}
	if s, ok := e.store.(riskReporter); ok {
		risks, err := s.Risks(ctx)
		if err != nil {
			e.Log.Warn("can't check the store's durability settings", zap.Error(err))
		}
		for _, risk := range risks {
			e.Log.Warn(risk)
		}
	}
	return nil
}

// RouteStats describes one route.
type RouteStats struct {
	Name       string
	Configured bool
	store.Stats
}
