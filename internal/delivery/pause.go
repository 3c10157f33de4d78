package delivery

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"
)

// ErrNoRoute means no route of that name is configured.
var ErrNoRoute = errors.New("no such route")

// SetPaused holds or frees a route's attempts, on every instance.
func (e *Engine) SetPaused(ctx context.Context, route string, paused bool) error {
	if e.Routes[route] == nil {
		return ErrNoRoute
	}
	if former := e.former(); former != nil && !paused {
		// Or the move would bring the pause back.
		e.pauses.Lock()
		defer e.pauses.Unlock()
		if err := former.store.SetPaused(ctx, route, false); err != nil {
			return err
		}
	}
	if err := e.store.SetPaused(ctx, route, paused); err != nil {
		return err
	}
	e.hub.wake(route)
	e.Log.Info("a route was paused or resumed", zap.String("route", route), zap.Bool("paused", paused))
	return nil
}

// carriedPauses knows the routes whose pause, if they had one in the former store, is in the new one.
type carriedPauses struct {
	sync.Mutex
	routes sync.Map
}

func (e *Engine) carryPauseOnce(ctx context.Context, route string) error {
	if _, carried := e.pauses.routes.Load(route); carried {
		return nil
	}
	return e.carryPause(ctx, route)
}

// carryPause must succeed before any event of the route enters the new store.
func (e *Engine) carryPause(ctx context.Context, route string) error {
	e.pauses.Lock()
	defer e.pauses.Unlock()
	stats, err := e.Former.store.Stats(ctx, route)
	if err == nil && stats.Paused {
		err = e.store.SetPaused(ctx, route, true)
	}
	if err == nil {
		e.pauses.routes.Store(route, nil)
	}
	return err
}
