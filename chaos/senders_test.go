package chaos

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	senderCount   = 64
	senderTimeout = 2 * time.Second
	senderBackoff = 100 * time.Millisecond
	// One request in copyEvery is followed by a copy of itself, and one by a copy of an earlier request.
	copyEvery = 20
	noAnswer  = "no answer"
)

// senders post numbered requests, each until it gets a 2xx.
type senders struct {
	mix          mix
	addrs        []string
	client       *http.Client
	random       *rand.Rand
	queue        chan int
	released     int
	unfinished   atomic.Int64
	acknowledged []atomic.Bool
	// copyReach is how many requests back a copy may be of.
	copyReach int
	// firstAck is closed at each request's first 2xx.
	firstAck []chan struct{}

	mu      sync.Mutex
	answers map[string]int
}

func startSenders(t *testing.T, m mix, addrs []string, requests int, random *rand.Rand) *senders {
	s := &senders{
		mix: m, addrs: addrs, random: random, queue: make(chan int, 2*requests),
		client:       &http.Client{Timeout: senderTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: senderCount}},
		acknowledged: make([]atomic.Bool, requests), answers: map[string]int{},
	}
	for range requests {
		s.firstAck = append(s.firstAck, make(chan struct{}))
	}
	var workers sync.WaitGroup
	for turn := range senderCount {
		workers.Go(func() { s.work(t.Context(), turn) })
	}
	t.Cleanup(func() {
		close(s.queue)
		workers.Wait()
		s.client.CloseIdleConnections()
	})
	return s
}

// release lets the requests before end go out.
func (s *senders) release(end int) {
	for ; s.released < end; s.released++ {
		s.enqueue(s.released)
		switch s.random.IntN(copyEvery) {
		case 0:
			s.enqueue(s.released)
		case 1:
			s.enqueue(s.released - s.random.IntN(min(s.released, s.copyReach)+1))
		}
	}
}

func (s *senders) enqueue(n int) {
	s.unfinished.Add(1)
	s.queue <- n
}

func (s *senders) work(ctx context.Context, turn int) {
	for n := range s.queue {
		// Only what a sender sends in order can be kept in order.
		if before := n - s.mix.groups(); s.mix.laneOf(n).inOrder && before >= 0 {
			select {
			case <-s.firstAck[before]:
			case <-ctx.Done():
			}
		}
		for ctx.Err() == nil {
			turn++
			answer := s.post(ctx, s.addrs[turn%len(s.addrs)], n)
			s.mu.Lock()
			s.answers[answer]++
			s.mu.Unlock()
			if strings.HasPrefix(answer, "2") {
				if !s.acknowledged[n].Swap(true) {
					close(s.firstAck[n])
				}
				break
			}
			time.Sleep(senderBackoff)
		}
		s.unfinished.Add(-1)
	}
}

// post returns the answer's code and Hookguard-Status.
func (s *senders) post(ctx context.Context, addr string, n int) string {
	url := fmt.Sprintf("http://%s/webhook/%s?n=%d", addr, s.mix.laneOf(n).route, n)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(s.mix.body(n)))
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return noAnswer
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // The status alone is the promise.
	return fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Hookguard-Status"))
}
