// Package notice keeps what traffic has shown to be wrong with a configuration, for the log and for doctor.
package notice

import (
	"slices"
	"sync"

	"go.uber.org/zap"
)

// Notice is one finding. It quotes no value of a request.
type Notice struct{ Route, What, Fix string }

// maxPerRoute bounds what senders can make a route say, since a notice may name a path.
const maxPerRoute = 20

// Board has each notice once. The zero value is ready.
type Board struct {
	mu      sync.Mutex
	byRoute map[string][]Notice
}

// Post logs a notice the first time.
func (b *Board) Post(n Notice, log *zap.Logger) {
	b.mu.Lock()
	defer b.mu.Unlock()
	posted := b.byRoute[n.Route]
	if len(posted) == maxPerRoute || slices.Contains(posted, n) {
		return
	}
	if b.byRoute == nil {
		b.byRoute = map[string][]Notice{}
	}
	b.byRoute[n.Route] = append(posted, n)
	log.Warn(n.What, zap.String("route", n.Route), zap.String("fix", n.Fix))
}

// Of returns a route's notices, oldest first.
func (b *Board) Of(route string) []Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.byRoute[route])
}
