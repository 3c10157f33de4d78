package bench

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
	"github.com/hookguard/hookguard/retrypolicy"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "how long the soak lasts; its window is a fifth of that")

const (
	soakRate    = 280
	soakSamples = 10
	// A sender whose attempt fails waits for the retry, and so holds its connection.
	soakConnections = 128
	failureShare    = 0.05
	copyShare       = 0.1
	// levelFrom is the first sample that is well past the window, and slack how far later ones may lie above it.
	levelFrom, slack = 3, 1.25
)

// soak is a rig whose upstream fails some attempts, and counts all by key.
type soak struct {
	*rig
	mu        sync.Mutex
	failures  *rand.Rand
	completed map[int64]int
	failed    map[int64]int
	copies    atomic.Int64
	samples   []footprint
}

type footprint struct{ heap, goroutines, store float64 }

func BenchmarkSoak(b *testing.B) {
	var (
		soaks   []*soak
		senders sync.WaitGroup
	)
	for _, store := range stores {
		s := &soak{failures: rand.New(rand.NewPCG(1, 1)), completed: map[int64]int{}, failed: map[int64]int{}}
		s.rig = store.with(fmt.Sprint("window ", *soakTime/5)).start(b, s.receive)
		soaks = append(soaks, s)
	}
	for _, s := range soaks {
		s.startSending(&senders)
	}
	clock := time.NewTicker(*soakTime / soakSamples)
	defer clock.Stop()
	for range soakSamples {
		<-clock.C
		for _, s := range soaks {
			s.samples = append(s.samples, footprint{s.heap() / mib, s.caddy.Metric("go_goroutines"), s.storeWritten() / mib})
		}
	}
	senders.Wait()
	heading("Soak", "Events", "Copies", "Failed attempts", "Dead letters", "Lost", "Repeated", "Heap MiB", "Goroutines", "Store MiB")
	for i, s := range soaks {
		s.report(stores[i].name)
	}
}

func (s *soak) receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	key, err := strconv.ParseInt(string(body[len(keyPrefix):][:keyDigits]), 10, 64)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.failures.Float64() < failureShare {
		s.failed[key]++
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	s.completed[key]++
	answer(w, r)
}

func (s *soak) startSending(senders *sync.WaitGroup) {
	keys := make(chan int64)
	for range soakConnections {
		conn, err := dial(s.caddy.Addr, payload(1<<10))
		require.NoError(s.b, err)
		senders.Go(func() {
			defer conn.Close()
			for key := range keys {
				_, err := conn.post(key)
				assert.NoError(s.b, err)
			}
		})
	}
	senders.Go(func() {
		defer close(keys)
		random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
		for at := time.Duration(0); at < *soakTime; at += time.Second / soakRate {
			time.Sleep(time.Until(began.Add(at)))
			if sent := s.keys.Load(); sent > soakRate && random.Float64() < copyShare {
				s.copies.Add(1)
				keys <- sent - 1 - random.Int64N(soakRate)
			} else {
				keys <- s.keys.Add(1) - 1
			}
		}
	})
}

func (s *soak) report(name string) {
	testkit.Within(s.b, 2*time.Minute, "the last retries are done", func() bool { return s.caddy.Route(route).Pending == 0 })
	events, dead := int(s.keys.Load()), s.caddy.Route(route).Dead
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := 0
	for _, n := range s.completed {
		runs += n
	}
	exhausted := 0
	for _, n := range s.failed {
		if n >= retrypolicy.Default().Attempts {
			exhausted++
		}
	}
	lost, repeated := events-len(s.completed)-dead, runs-len(s.completed)
	s.b.Logf("%s: heap, goroutines and store: %.1f", name, s.samples)
	level := func(what string, figure func(footprint) float64) string {
		first, last := figure(s.samples[levelFrom]), median(s.samples[soakSamples-3:], figure)
		assert.LessOrEqual(s.b, last, first*slack, "%s: %s grows", name, what)
		return fmt.Sprintf("%.1f, %.1f", first, last)
	}
	fmt.Printf("| %s | %d | %d | %d | %d | %d | %d | %s | %s | %s |\n", name, events, s.copies.Load(), int(s.received.Load())-runs, dead, lost, repeated,
		level("the heap", func(f footprint) float64 { return f.heap }),
		level("the count of goroutines", func(f footprint) float64 { return f.goroutines }),
		level("the store", func(f footprint) float64 { return f.store }))
	assert.Equal(s.b, exhausted, dead, "%s: dead letters, against events that failed every attempt", name)
	assert.Zero(s.b, lost, "%s: lost", name)
	assert.Zero(s.b, repeated, "%s: repeated", name)
}
