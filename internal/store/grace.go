package store

import (
	"sync"
	"time"
)

// Grace holds back takeovers for one lease after an outage. A lease that ran
// out while nobody could renew it says nothing about its owner.
type Grace struct {
	mu     sync.Mutex
	routes map[string]contact
}

// contact is an unbroken run of successful calls, by the store's clock.
type contact struct{ since, last time.Time }

// Cutoff returns the time before which a lease must have run out to be taken
// over, or the Unix epoch. It is the time of the last contact and not the
// present, because the command that carries it may sit out an outage in a buffer.
func (g *Grace) Cutoff(route string, lease time.Duration) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c := g.routes[route]; c.last.Sub(c.since) >= lease {
		return c.last
	}
	return time.Unix(0, 0)
}

// Reached notes a successful Lease, at the store's time. A silence longer than a lease counts as an
// outage, since the whole machine may have been suspended.
func (g *Grace) Reached(route string, lease time.Duration, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.routes[route]
	if now.Sub(c.last) > lease {
		c.since = now
	}
	if g.routes == nil {
		g.routes = map[string]contact{}
	}
	g.routes[route] = contact{since: c.since, last: now}
}

// Observe notes how a call to Lease or Renew ended. Any failure of either counts as an outage.
func (g *Grace) Observe(route string, err error) {
	if Answered(err) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.routes, route)
}
