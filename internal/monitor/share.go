package monitor

import (
	"context"
	"sync"

	"github.com/hookguard/hookguard/internal/store"
)

// share does the round's work on the records that span routes. Each part that fails is done in the next.
func (m *Monitor) share(routes []RouteStats) {
	if len(routes) == 0 && len(m.Routes) > 0 {
		return // the store is down
	}
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(m.FlushTotals)
	if m.Roster != nil {
		parts.Go(func() {
			_ = m.Client.Call("", func(ctx context.Context) error { return keep(&m.instances)(m.Roster.Join(ctx)) })
		})
	}
	if m.Pauses != nil {
		stats := map[string]store.Stats{}
		for _, r := range routes {
			stats[r.Name] = r.Stats
		}
		_ = keep(&m.plan)(m.Pauses.Advance(context.Background(), stats)) // the rest of the round counts the store's failure
	}
}

// keep stores a result, unless it comes with an error.
func keep[T any](into *T) func(T, error) error {
	return func(value T, err error) error {
		if err == nil {
			*into = value
		}
		return err
	}
}

// FlushTotals writes the counts for reports. Those that the store doesn't take stay for the next call.
func (m *Monitor) FlushTotals() {
	_ = m.Client.Call("", func(ctx context.Context) error { return m.Memory.Totals.Flush(ctx, m.Client) })
}

// Flush writes all that only this process knows, for a configuration that ends.
func (m *Monitor) Flush() {
	var writes sync.WaitGroup
	writes.Go(m.FlushTotals)
	for _, r := range m.Routes {
		writes.Go(func() { m.Meter().shareMatches(r) })
	}
	writes.Wait()
}
