package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/hookguard/hookguard/internal/testkit"
)

const (
	failures  = 200
	modelTime = 3 * time.Second
	// The bounds that docs/performance.md states.
	allAlertedWithin, otherAlertWithin = 30 * time.Second, 5 * time.Second
	maxAbandonedCalls                  = 4
)

// BenchmarkSlowModel has unlike failures meet a model that can judge only a few of them within the default timeout.
func BenchmarkSlowModel(b *testing.B) {
	heading(fmt.Sprint(failures, " unlike failures, 3 s for a verdict"), "Alerted", "Seconds", "Model's verdicts", "Calls that timed out", "Another alert, s", "Slowest delivery, ms")
	for _, c := range []struct {
		name   string
		atOnce int
	}{{"A model that serves in parallel", failures}, {"One at a time", 1}} {
		model, people := startModel(b, c.atOnce), startInbox(b)
		s := onFile
		s.app = fmt.Sprintf("triage ollama %s {\nmodel slow\n}\n%s", model.url, people.options)
		s.beside = failingRoute("failing", "wait 0")
		r := s.start(b, failOrAnswer)
		var other time.Duration
		strain := r.endure(func() {
			for n := range failures {
				r.caddy.Post("/failing/"+inLetters(n), testkit.Payload(fmt.Sprint(n))).Want(b, http.StatusAccepted, "queued")
			}
			// A conflict alerts without triage.
			began := time.Now()
			for _, body := range []string{"first", "other"} {
				r.caddy.Post("/hook", body, "Idempotency-Key: contested")
			}
			testkit.Eventually(b, "the conflict's alert", func() bool { return people.count(route) > 0 })
			other = time.Since(began)
			people.await("failing", failures, allAlertedWithin+10*time.Second)
		})
		fmt.Printf("| %s | %d | %.0f | %d | %d | %.1f | %d |\n", c.name, people.count("failing"), strain.took.Seconds(),
			model.answered.Load(), model.abandoned.Load(), other.Seconds(), strain.slowest.Milliseconds())
		assert.Equal(b, failures, people.count("failing"), c.name)
		assert.Less(b, strain.took, allAlertedWithin, c.name)
		assert.Less(b, other, otherAlertWithin, c.name)
		assert.Positive(b, model.answered.Load(), c.name)
		assert.LessOrEqual(b, model.abandoned.Load(), int64(maxAbandonedCalls), c.name)
		r.stop()
	}
}

// inLetters spells a number, since failures that differ only in digits share a verdict.
func inLetters(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))
}

// failingRoute takes the paths below its name, and gives up after one attempt.
func failingRoute(name, options string) string {
	return fmt.Sprintf("hookguard /%[1]s/* %[1]s {\nto {upstream}\nbreaker off\nretry {\nattempts 1\n}\n%s\n}\n", name, options)
}

// failOrAnswer fails the events of the route "failing", with an error that differs for each path.
func failOrAnswer(w http.ResponseWriter, r *http.Request) {
	table, fails := strings.CutPrefix(r.URL.Path, "/failing/")
	if !fails {
		answer(w, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	http.Error(w, `{"message":"trouble with the table `+table+`"}`, http.StatusInternalServerError)
}

// slowModel speaks Ollama's /api/chat. Like Ollama, it drops a call whose caller has left.
type slowModel struct {
	url                 string
	answered, abandoned atomic.Int64
}

func startModel(b *testing.B, atOnce int) *slowModel {
	m, turns := new(slowModel), make(chan struct{}, atOnce)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
		}
		select {
		case <-time.After(modelTime):
			m.answered.Add(1)
			fmt.Fprintf(w, `{"message":{"role":"assistant","content":%q},"done":true}`, `{"category":"LOGIC","confidence":0.9,"reason":"a table is missing"}`)
		case <-r.Context().Done():
			m.abandoned.Add(1)
		}
	}))
	b.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// inbox is an alert channel that counts the failures that it has heard of, by route.
type inbox struct {
	// options are its lines for the global block.
	options string
	mu      sync.Mutex
	counts  map[string]int
}

func startInbox(b *testing.B) *inbox {
	i := &inbox{counts: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Route     string
			Count     int
			Condition bool
		}
		if assert.NoError(b, json.NewDecoder(r.Body).Decode(&message)) && !message.Condition {
			i.mu.Lock()
			defer i.mu.Unlock()
			i.counts[message.Route] += message.Count
		}
	}))
	b.Cleanup(server.Close)
	i.options = "alert webhook " + server.URL + "\nalert_interval 1s\n"
	return i
}

func (i *inbox) count(route string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.counts[route]
}

// await gives up quietly, so that the row shows how far a slow run has got.
func (i *inbox) await(route string, failures int, limit time.Duration) {
	for deadline := time.Now().Add(limit); i.count(route) < failures && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
}
