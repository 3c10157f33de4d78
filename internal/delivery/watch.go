package delivery

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/store"
)

const watchInterval = 2 * time.Second

// watch does what needs no event to prompt it: it keeps the store's list of
// routes whole, and tells people of lasting conditions and waiting letters.
func (e *Engine) watch() {
	for warned := false; ; {
		// Repeated, because Redis may restart empty. A full Redis refuses it, and the rest must go on.
		for name := range e.Routes {
			if _, err := call(e, name, func(ctx context.Context) (string, error) { return name, e.store.Register(ctx, name) }); err != nil {
				break
			}
		}
		routes, err := call(e, "", func(ctx context.Context) ([]RouteStats, error) {
			e.storeTraffic(ctx)
			return e.allRouteStats(ctx)
		})
		e.checkStore()
		if err == nil {
			for _, r := range routes {
				e.checkRoute(r)
			}
			e.remind(routes)
			if !warned {
				warned = true
				e.warnOfRisks(routes)
			}
		}
		if !e.sleep(watchInterval, nil) {
			return
		}
	}
}

// Risks lists the store's own settings that could lose events.
func (e *Engine) Risks(ctx context.Context) ([]string, error) {
	if s, ok := e.store.(store.Configurable); ok {
		return s.Risks(ctx)
	}
	return nil, nil
}

func (e *Engine) warnOfRisks(routes []RouteStats) {
	for _, r := range routes {
		if r.Stranded() > 0 {
			e.Log.Warn("the store holds events of a route that is not configured: configure it again, or discard them",
				zap.String("route", r.Name), zap.Int64("events", r.Stranded()))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	risks, err := e.Risks(ctx)
	if err != nil {
		e.Log.Warn("can't check the store's durability settings", zap.Error(err))
	}
	for _, risk := range risks {
		e.Log.Warn(risk)
	}
}
