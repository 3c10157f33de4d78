// Package worker runs tasks on stored events: it leases what is due, keeps the leases alive,
// and stores the results. What a task does is up to the packages above it.
package worker

import (
	"context"
	"sync"
	"time"
)

// Group owns the goroutines of one configuration.
type Group struct {
	ctx  context.Context
	stop context.CancelFunc
	// mu keeps work from being added once Wait may have returned.
	mu   sync.Mutex
	work sync.WaitGroup
}

// NewGroup returns a group that is running.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.stop = context.WithCancel(context.Background())
	return g
}

// Stop tells the goroutines to end, and lets no new one start.
func (g *Group) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stop()
}

// Stopped reports whether Stop has been called.
func (g *Group) Stopped() bool { return g.ctx.Err() != nil }

// Wait returns once a stopped group's work is done.
func (g *Group) Wait() { g.work.Wait() }

// Go runs work, unless the group has stopped. Its context ends at Stop.
func (g *Group) Go(work func(context.Context)) {
	if g.join() {
		go func() {
			defer g.work.Done()
			work(g.ctx)
		}()
	}
}

// join counts one piece of work that Wait must see done, unless the group has stopped.
func (g *Group) join() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Stopped() {
		return false
	}
	g.work.Add(1)
	return true
}

// Sleep reports false if the context has ended.
func Sleep(ctx context.Context, d time.Duration) bool { return sleepUnless(ctx, d, nil) }

func sleepUnless(ctx context.Context, d time.Duration, woken <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-woken:
	}
	return ctx.Err() == nil
}
