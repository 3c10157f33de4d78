package bench

import (
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// strain is what a load has cost Caddy, and a healthy route beside it.
type strain struct {
	took time.Duration
	// slowest is the longest that one of the healthy route's senders waited for its delivery.
	slowest   time.Duration
	peak, cpu float64
}

// memoryCap ends a run whose memory grows without a bound, before the machine suffers.
const memoryCap = 3072 * mib

// endure runs a load, and meanwhile sends the healthy route ten events a second.
func (r *rig) endure(load func()) (s strain) {
	conn, err := dial(r.caddy.Addr, payload(1<<10))
	require.NoError(r.b, err)
	defer conn.Close()
	var watchers sync.WaitGroup
	done := make(chan struct{})
	every := func(period time.Duration, watch func() (goOn bool)) {
		watchers.Go(func() {
			for tick := time.Tick(period); watch(); {
				select {
				case <-done:
					return
				case <-tick:
				}
			}
		})
	}
	began, cpu := time.Now(), r.caddyCPU()
	defer watchers.Wait()
	defer close(done)
	every(5*time.Millisecond, func() bool {
		s.peak = max(s.peak, r.memory())
		if !assert.Less(r.b, s.peak, float64(memoryCap), "memory after %v", time.Since(began)) {
			r.caddy.Kill()
			return false
		}
		return true
	})
	every(100*time.Millisecond, func() bool {
		sent := time.Now()
		status, err := conn.post(r.keys.Add(1))
		s.slowest = max(s.slowest, time.Since(sent))
		return assert.NoError(r.b, err) && assert.Equal(r.b, "delivered", status)
	})
	load()
	s.took, s.cpu = time.Since(began), r.caddyCPU()-cpu
	return s
}
