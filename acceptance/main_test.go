// Package acceptance tests the built binary from outside, as senders, upstreams
// and operators meet it.
package acceptance

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const (
	route = "n8n"
	hook  = "/webhook/x"

	quickRetry = "retry {\nbase 50ms\ncap 200ms\n}"
	// Long enough that a busy machine doesn't turn the upstream's answer into an acknowledgement.
	longWait = "wait 30s"
	// Without it, a body that is refused unread can be reset before its sender reads the answer.
	askFirst = "Expect: 100-continue"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// directive returns a route for /webhook/* with one option on each line.
func directive(name string, options ...string) string {
	return fmt.Sprintf("hookguard /webhook/* %s {\n%s\n}\n", name, strings.Join(options, "\n"))
}

func config(store kit.Store, up *kit.Upstream, options ...string) kit.Config {
	return kit.Config{App: store.Line, Site: directive(route, append(options, "to "+up.Addr)...)}
}

// guard starts Caddy with one route in front of up.
func guard(t *testing.T, store kit.Store, up *kit.Upstream, options ...string) *kit.Caddy {
	t.Helper()
	return kit.StartCaddy(t, config(store, up, options...))
}

func withLease(store kit.Store, lease string) kit.Store {
	store.Line += "lease " + lease + "\n"
	return store
}

// enqueue sends n events that must all be queued, and returns their bodies.
func enqueue(t *testing.T, c *kit.Caddy, n int) []string {
	t.Helper()
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = kit.Payload(fmt.Sprint("queued-", i))
		c.Post(hook, bodies[i]).Want(t, http.StatusAccepted, "queued")
	}
	return bodies
}

// awaitAttempts waits until an event has n attempts on record, and returns it.
func awaitAttempts(t *testing.T, c *kit.Caddy, id string, n int) kit.Event {
	t.Helper()
	var event kit.Event
	kit.Eventually(t, fmt.Sprintf("event %s has %d attempts", id, n), func() bool {
		event = c.Event(id)
		return len(event.Attempts) >= n
	})
	return event
}

// wantProblem checks that an answer is hookguard's own error, and mentions its cause.
func wantProblem(t *testing.T, answer kit.Answer, code int, mention string) {
	t.Helper()
	if answer.Code != code || answer.Header.Get("Content-Type") != "application/problem+json" {
		t.Fatalf("got %v as %q, want a %d as application/problem+json", answer, answer.Header.Get("Content-Type"), code)
	}
	var problem struct {
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}
	answer.Decode(t, &problem)
	if problem.Status != code || !strings.Contains(strings.ToLower(problem.Detail), mention) {
		t.Errorf("got %v, want status %d and a detail that mentions %q", answer, code, mention)
	}
}

func wantRefused(t *testing.T, answer kit.Answer) {
	t.Helper()
	answer.Want(t, http.StatusServiceUnavailable, "refused")
	wantProblem(t, answer, http.StatusServiceUnavailable, "")
	if answer.Header.Get("Retry-After") == "" {
		t.Errorf("%v has no Retry-After", answer)
	}
}

func wantHeader(t *testing.T, header http.Header, name, want string) {
	t.Helper()
	if got := strings.Join(header.Values(name), ", "); got != want {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}
