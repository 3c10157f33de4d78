//go:build chaos

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/internal/testkit"
)

var reloadCount = flag.Int("reloads", 50, "reloads for each set-up of TestReloads")

const (
	// reloadRate is in requests a second. It is below what hookguard can take, so that the plain proxy gets the same load.
	reloadRate        = 2000
	requestsPerReload = 200
)

// reloadBalance counts what became of requests that were each sent once.
type reloadBalance struct {
	reloads, requests int
	// A connection was reset or closed with no answer. ranUnanswered counts those that the receiver got all the same.
	reset, closed, ranUnanswered int
	lost, repeated               int
}

var reloadColumns = []column[reloadBalance]{
	{"Reloads", func(b reloadBalance) int { return b.reloads }},
	{"Requests", func(b reloadBalance) int { return b.requests }},
	{"Connection reset", func(b reloadBalance) int { return b.reset }},
	{"Connection closed", func(b reloadBalance) int { return b.closed }},
	{"Run without an answer", func(b reloadBalance) int { return b.ranUnanswered }},
	{"Lost", func(b reloadBalance) int { return b.lost }},
	{"Repeated", func(b reloadBalance) int { return b.repeated }},
}

// TestReloads shows whose fault it is that a reload drops connections: a request that
// hookguard had taken would run, and a plain proxy would drop none.
func TestReloads(t *testing.T) {
	var rows []named[reloadBalance]
	for _, handler := range []string{"reverse_proxy", "hookguard"} {
		for _, connections := range []string{"keep_alive", "fresh"} {
			name := handler + "_" + connections
			t.Run(name, func(t *testing.T) {
				b := reloadUnderLoad(t, handler == "hookguard", connections == "fresh")
				rows = append(rows, named[reloadBalance]{name, b})
				assert.Zero(t, b.lost, "lost")
				assert.Zero(t, b.repeated, "repeated")
				assert.Zero(t, b.ranUnanswered, "a connection was dropped after its request had reached the handler")
			})
		}
	}
	fmt.Printf("\n%s\n", table(reloadColumns, rows))
}

func reloadUnderLoad(t *testing.T, guarded, fresh bool) reloadBalance {
	receiver := testkit.StartUpstream(t)
	site := "reverse_proxy " + receiver.Addr
	if guarded {
		site = fmt.Sprintf("hookguard /* a {\nto %s\n}", receiver.Addr)
	}
	caddy := testkit.StartCaddy(t, testkit.Config{Site: site})
	l := startLoad(t, caddy.Addr, fresh)
	for range *reloadCount {
		goal := l.sent.Load() + requestsPerReload
		testkit.Eventually(t, "the load goes on", func() bool { return l.sent.Load() >= goal })
		caddy.Reload()
	}
	l.stop()
	if guarded {
		caddy.AwaitIdle("a")
	}
	caddy.Stop()

	runs := map[string]int{}
	for _, hit := range receiver.Hits() {
		runs[hit.Body]++
	}
	b := reloadBalance{reloads: *reloadCount, requests: len(l.results)}
	for body, err := range l.results {
		b.repeated += max(0, runs[body]-1)
		switch {
		case err == nil:
			b.lost += max(0, 1-runs[body])
			continue
		case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
			b.reset++
		// net/http doesn't export the second error.
		case errors.Is(err, io.EOF), strings.Contains(err.Error(), "server closed idle connection"):
			b.closed++
		default:
			require.NoError(t, err)
		}
		b.ranUnanswered += min(1, runs[body])
	}
	return b
}

// load posts at a steady rate, and sends nothing twice.
type load struct {
	sent atomic.Int64
	stop func()

	mu sync.Mutex
	// results is by body, and has nil for a 2xx.
	results map[string]error
}

func startLoad(t *testing.T, addr string, fresh bool) *load {
	l := &load{results: map[string]error{}}
	client := &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: senderCount, DisableKeepAlives: fresh}}
	ctx, cancel := context.WithCancel(t.Context())
	pace := rate.NewLimiter(reloadRate, senderCount)
	var workers sync.WaitGroup
	for range senderCount {
		workers.Go(func() {
			for pace.Wait(ctx) == nil {
				body := testkit.Payload(strconv.FormatInt(l.sent.Add(1), 10))
				err := postOnce(client, addr, body)
				l.mu.Lock()
				l.results[body] = err
				l.mu.Unlock()
			}
		})
	}
	l.stop = func() {
		cancel()
		workers.Wait()
		client.CloseIdleConnections()
	}
	t.Cleanup(l.stop)
	return l
}

func postOnce(client *http.Client, addr, body string) error {
	resp, err := client.Post("http://"+addr, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return err
}
