package bench

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var idleTime = flag.Duration("idle", 4*time.Second, "how long idle routes are watched")

const (
	idleRoutes = 200
	// The bounds that docs/performance.md states.
	idleCPU, idleMemory, idleCallsForEach = 0.15, 128 * mib, 2.3
	idleStart                             = 5 * time.Second
)

// BenchmarkIdleRoutes measures what routes cost that get no events: for a busy route beside them, and alone.
func BenchmarkIdleRoutes(b *testing.B) {
	const secrets = "provider github first-secret second-secret"
	alerts := startInbox(b).options
	for _, s := range stores {
		// Caddy tries every matcher on each request, whatever handler stands behind it.
		plainRoutes := s
		plainRoutes.name += fmt.Sprintf(", %d of Caddy's own routes", idleRoutes)
		for n := range idleRoutes {
			plainRoutes.beside += fmt.Sprintf("header /idle/%d Idle yes\n", n)
		}
		cases := under(standardLoad, s, plainRoutes, s.withIdleRoutes(secrets))
		speeds := alternate(cases, func(c speedCase) speed {
			c.app = alerts
			r := c.start(b, answer)
			defer r.stop()
			return r.sprint()
		})
		heading("A busy route", "Events/s", "Share", "Caddy CPU µs")
		rate := func(s speed) float64 { return s.perSecond }
		for i, c := range cases {
			fmt.Printf("| %s | %.0f | %.2f | %.0f |\n", c.name, median(speeds[i], rate), median(speeds[i], rate)/median(speeds[0], rate),
				median(speeds[i], func(s speed) float64 { return s.caddyCPU * 1e6 }))
		}
	}

	heading("No traffic", "Start s", "Reload s", "Caddy CPU %", "Redis CPU %", "Redis calls/s", "Disk writes/s", "Caddy MiB")
	for _, s := range []setUp{onRedis.withIdleRoutes(""), onRedis.withIdleRoutes(secrets), onFile.withIdleRoutes(""), onFile.withIdleRoutes(secrets)} {
		s.app = alerts
		began := time.Now()
		r := s.start(b, answer)
		start := time.Since(began)
		r.caddy.Reload()
		reload := time.Since(began) - start
		idle := r.rest()
		fmt.Printf("| %s | %.1f | %.1f | %.1f | %.1f | %.0f | %.1f | %.0f |\n", s.name, start.Seconds(), reload.Seconds(),
			idle.caddyCPU*100, idle.redisCPU*100, idle.calls, idle.writes, idle.memory/mib)
		assert.Less(b, max(start, reload), idleStart, s.name)
		assert.Less(b, idle.caddyCPU+idle.redisCPU, idleCPU, s.name)
		assert.Less(b, idle.memory, float64(idleMemory), s.name)
		assert.Less(b, idle.calls, idleCallsForEach*idleRoutes, s.name)
		assert.Less(b, idle.writes, 1.0, s.name)
		r.stop()
	}
}

func (s setUp) withIdleRoutes(option string) setUp {
	for n := range idleRoutes {
		s.beside += fmt.Sprintf("hookguard /idle/%[1]d idle%[1]d {\nto {upstream}\n%s\n}\n", n, option)
	}
	if s.name += fmt.Sprintf(", %d idle routes", idleRoutes); option != "" {
		s.name += " with secrets"
	}
	return s
}

// sprint is a short round of the standard load, as long as one round of the monitor.
func (r *rig) sprint() speed {
	r.send(standardLoad, lasting(500*time.Millisecond))
	began, cpu := time.Now(), r.kernelCPU()
	events := float64(len(r.send(standardLoad, lasting(2*time.Second))))
	r.drain()
	return speed{perSecond: events / time.Since(began).Seconds(), caddyCPU: (r.kernelCPU() - cpu) / events}
}

// upkeep has figures for each second, but for memory.
type upkeep struct{ caddyCPU, redisCPU, calls, writes, memory float64 }

// rest watches a set-up that has no traffic. A store can't fsync without a write, which shows in its files' times.
func (r *rig) rest() upkeep {
	dir := filepath.Join(r.caddy.Dir, "data", "caddy", "hookguard")
	if r.redis != nil {
		dir = r.redis.ConfigGet(r.b.Context(), "dir").Val()["dir"]
	}
	// A scrape would read every route, so CPU comes from the kernel.
	totals := func() upkeep {
		return upkeep{caddyCPU: r.kernelCPU(), redisCPU: r.redisCPU(), calls: r.redisCalls()}
	}
	time.Sleep(time.Second) // the first round registers the routes
	before, began, writes := totals(), time.Now(), 0.0
	for last := r.lastWrite(dir); time.Since(began) < *idleTime; time.Sleep(10 * time.Millisecond) {
		if now := r.lastWrite(dir); now.After(last) {
			last, writes = now, writes+1
		}
	}
	after, seconds := totals(), time.Since(began).Seconds()
	return upkeep{
		caddyCPU: (after.caddyCPU - before.caddyCPU) / seconds, redisCPU: (after.redisCPU - before.redisCPU) / seconds,
		calls: (after.calls - before.calls) / seconds, writes: writes / seconds, memory: r.memory(),
	}
}

func (r *rig) lastWrite(dir string) (last time.Time) {
	require.NoError(r.b, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if file, err := entry.Info(); err == nil && file.ModTime().After(last) {
			last = file.ModTime()
		}
		return nil
	}))
	return last
}

// kernelCPU is Caddy's CPU time in seconds.
func (r *rig) kernelCPU() float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.caddy.Pid()))
	require.NoError(r.b, err)
	const userTicks, systemTicks, ticksASecond = 13, 14, 100
	fields := strings.Fields(string(stat))
	return (r.number(fields[userTicks], "") + r.number(fields[systemTicks], "")) / ticksASecond
}

// redisCalls counts round trips, each of which is one call while no calls come together.
func (r *rig) redisCalls() float64 { return r.info("total_writes_processed:") }
