package bench

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	roundTime = flag.Duration("round", 5*time.Second, "how long each round sends")
	profiles  = flag.String("profiles", "", "a directory for Caddy's CPU and allocation profiles of each case")
)

type speedCase struct {
	setUp
	load
}

type speed struct {
	perSecond float64
	p50, p99  time.Duration
	// caddyCPU and redisCPU are seconds for each event, and scripts and trips the calls to Redis for each.
	caddyCPU, redisCPU, scripts, trips float64
	memory                             float64
}

func BenchmarkStandard(b *testing.B) {
	copies := standardLoad
	copies.copies = true
	compare(b, "64 connections, 1 KiB", []speedCase{
		{plain, standardLoad}, {onRedis, standardLoad}, {onFile, standardLoad}, {onRedis, copies}, {onFile, copies},
	})
}

func BenchmarkOptions(b *testing.B) {
	compare(b, "64 connections, 1 KiB", under(standardLoad, plain, redisAlways, onRedis.with("wait 0"), onFile.with("wait 0")))
}

func BenchmarkLargeBodies(b *testing.B) {
	compare(b, "64 connections, 1 MiB", under(load{connections: 64, bodySize: mib}, plain, onRedis, onFile))
}

func BenchmarkOneConnection(b *testing.B) {
	compare(b, "1 connection, 1 KiB", under(load{connections: 1, bodySize: 1 << 10}, plain, onRedis, redisAlways, onFile))
}

func under(l load, setUps ...setUp) (cases []speedCase) {
	for _, s := range setUps {
		cases = append(cases, speedCase{s, l})
	}
	return cases
}

func (c speedCase) title() string {
	if c.copies {
		return c.name + ", duplicates"
	}
	return c.name
}

// compare gives each round of each case new processes and an empty store.
func compare(b *testing.B, title string, cases []speedCase) {
	printSpeeds(title, cases, alternate(cases, func(c speedCase) speed {
		r := c.start(b, answer)
		defer r.stop()
		if c.copies {
			r.send(standardLoad, count(copyPool))
		}
		return r.measure(c)
	}))
}

// printSpeeds takes the first case as the one to compare with.
func printSpeeds(title string, cases []speedCase, results [][]speed) {
	heading(title, "Events/s", "Share", "p50 ms", "p99 ms", "Caddy CPU µs", "Redis CPU µs", "Redis scripts", "Redis round trips", "Caddy MiB")
	rate := func(s speed) float64 { return s.perSecond }
	for i, speeds := range results {
		fmt.Printf("| %s | %.0f | %.2f | %.2f | %.2f | %.0f | %.0f | %.2f | %.2f | %.0f |\n", cases[i].title(),
			median(speeds, rate), median(speeds, rate)/median(results[0], rate),
			median(speeds, func(s speed) float64 { return s.p50.Seconds() * 1e3 }),
			median(speeds, func(s speed) float64 { return s.p99.Seconds() * 1e3 }),
			median(speeds, func(s speed) float64 { return s.caddyCPU * 1e6 }),
			median(speeds, func(s speed) float64 { return s.redisCPU * 1e6 }),
			median(speeds, func(s speed) float64 { return s.scripts }),
			median(speeds, func(s speed) float64 { return s.trips }),
			median(speeds, func(s speed) float64 { return s.memory / mib }))
	}
}

// measure warms up, and then times a round up to the arrival of its last event at the upstream.
func (r *rig) measure(c speedCase) speed {
	r.send(c.load, lasting(time.Second))
	r.drain()
	totals := func() speed {
		return speed{
			caddyCPU: r.caddyCPU(), redisCPU: r.redisCPU(),
			scripts: r.info("cmdstat_evalsha:calls="), trips: r.info("total_writes_processed:"),
		}
	}
	defer r.profile(c)()
	before, began := totals(), time.Now()
	latencies := r.send(c.load, lasting(*roundTime))
	r.drain()
	took, after, events := time.Since(began), totals(), float64(len(latencies))
	return speed{
		perSecond: events / took.Seconds(), p50: latencies[len(latencies)/2], p99: latencies[len(latencies)*99/100],
		caddyCPU: (after.caddyCPU - before.caddyCPU) / events, redisCPU: (after.redisCPU - before.redisCPU) / events,
		scripts: (after.scripts - before.scripts) / events, trips: (after.trips - before.trips) / events,
		memory: r.memory(),
	}
}

func (r *rig) profile(c speedCase) (save func()) {
	if *profiles == "" {
		return func() {}
	}
	taken := make(chan string, 1)
	go func() {
		defer close(taken)
		taken <- r.caddy.Admin(http.MethodGet, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", roundTime.Seconds()), "").Body
	}()
	name := regexp.MustCompile(`\W+`).ReplaceAllString(r.b.Name()+" "+c.title(), "-")
	return func() {
		for suffix, profile := range map[string]string{".cpu": <-taken, ".allocs": r.caddy.Admin(http.MethodGet, "/debug/pprof/allocs", "").Body} {
			require.NoError(r.b, os.WriteFile(filepath.Join(*profiles, name+suffix), []byte(profile), 0o600))
		}
	}
}
