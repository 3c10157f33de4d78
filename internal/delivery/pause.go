package delivery

import (
	"context"
	"errors"

	"go.uber.org/zap"
)

// ErrNoRoute means no route of that name is configured.
var ErrNoRoute = errors.New("no such route")

// SetPaused holds or frees a route's attempts, on every instance.
func (e *Engine) SetPaused(ctx context.Context, route string, paused bool) error {
	if e.Routes[route] == nil {
		return ErrNoRoute
	}
	release, err := e.hub.holdStore()
	if err != nil {
		return err
	}
	defer release()
	if former := e.former(); former != nil && !paused {
		// Or the move would bring the pause back.
		if err := former.pausing.Acquire(ctx, 1); err != nil {
			return err
		}
		defer former.pausing.Release(1)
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

func (e *Engine) carryPauseOnce(ctx context.Context, route string) error {
	if _, carried := e.pausesCarried.Load(route); carried {
		return nil
	}
	return e.carryPause(ctx, route)
}

// carryPause must succeed before any event of the route enters the new store.
func (e *Engine) carryPause(ctx context.Context, route string) error {
	if err := e.Former.pausing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.Former.pausing.Release(1)
	stats, err := e.Former.store.Stats(ctx, route)
	if err == nil && stats.Paused {
		err = e.store.SetPaused(ctx, route, true)
	}
	if err == nil {
		e.pausesCarried.Store(route, nil)
	}
	return err
}

// pausedInFormer reports a pause that the move has yet to carry.
func (e *Engine) pausedInFormer(ctx context.Context, route string) bool {
	former := e.former()
	if former == nil {
		return false
	}
	stats, _ := former.store.Stats(ctx, route) // it fails only once closed
	return stats.Paused
}
