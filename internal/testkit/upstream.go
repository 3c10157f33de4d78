package testkit

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Hit is a request that an [Upstream] received in full.
type Hit struct {
	At     time.Time
	Method string
	URI    string
	Header http.Header
	Body   string
}

// EventID returns the Hookguard-Event-Id header.
func (h Hit) EventID() string { return h.Header.Get("Hookguard-Event-Id") }

// Upstream is an HTTP server that records requests and answers from a script.
type Upstream struct {
	Addr string // host:port

	t        testing.TB
	listener net.Listener
	server   *http.Server
	conns    atomic.Int64
	cut      atomic.Bool

	mu     sync.Mutex
	script []http.HandlerFunc
	hits   []Hit
}

// StartUpstream is [NewUpstream] and [Upstream.Up].
func StartUpstream(t testing.TB, script ...http.HandlerFunc) *Upstream {
	t.Helper()
	u := NewUpstream(t, script...)
	u.Up()
	return u
}

// NewUpstream returns an upstream that has a port, and is down.
func NewUpstream(t testing.TB, script ...http.HandlerFunc) *Upstream {
	t.Helper()
	return NewUpstreamAt(t, Loopback(FreePort(t)), script...)
}

// NewUpstreamAt is [NewUpstream] for a given address.
func NewUpstreamAt(t testing.TB, addr string, script ...http.HandlerFunc) *Upstream {
	u := &Upstream{Addr: addr, t: t}
	u.Script(script...)
	t.Cleanup(u.Down)
	return u
}

// Script sets the answers to the next requests, one each. The last one repeats.
// With none, every request gets 200 "ok".
func (u *Upstream) Script(script ...http.HandlerFunc) {
	if len(script) == 0 {
		script = []http.HandlerFunc{Reply(http.StatusOK, "ok")}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.script = script
}

// Up starts listening.
func (u *Upstream) Up() {
	u.t.Helper()
	listener, err := listen(u.Addr)
	must(u.t, err)
	server := &http.Server{Handler: http.HandlerFunc(u.serve), ConnState: u.countConn}
	u.listener, u.server = listener, server
	go func() { _ = server.Serve(listener) }() // It ends with an error on Down.
}

// Down closes the port and every connection.
func (u *Upstream) Down() {
	if u.server != nil {
		u.server.Close()
		u.listener.Close() // in case Serve has yet to begin
	}
}

// CutNextUpload resets the next request's connection after a byte of its body.
// That request is no hit, and uses up no step of the script.
func (u *Upstream) CutNextUpload() { u.cut.Store(true) }

func (u *Upstream) serve(w http.ResponseWriter, r *http.Request) {
	at := time.Now()
	if u.cut.Swap(false) {
		_, _ = io.CopyN(io.Discard, r.Body, 1)
		HangUp(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		HangUp(w, r)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	u.mu.Lock()
	u.hits = append(u.hits, Hit{At: at, Method: r.Method, URI: r.RequestURI, Header: r.Header, Body: string(body)})
	step := u.script[0]
	if len(u.script) > 1 {
		u.script = u.script[1:]
	}
	u.mu.Unlock()
	step(w, r)
}

func (u *Upstream) countConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		u.conns.Add(1)
	case http.StateClosed, http.StateHijacked:
		u.conns.Add(-1)
	}
}

// Conns returns the number of open connections.
func (u *Upstream) Conns() int { return int(u.conns.Load()) }

// Hits returns the requests so far, oldest first, with those not yet answered.
func (u *Upstream) Hits() []Hit {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.hits)
}

// TakeHits is [Upstream.Hits], but forgets them, for a run that is too long to keep them all.
func (u *Upstream) TakeHits() []Hit {
	u.mu.Lock()
	defer u.mu.Unlock()
	hits := u.hits
	u.hits = nil
	return hits
}

// AwaitHits waits for at least n requests, and returns them all.
func (u *Upstream) AwaitHits(n int) []Hit {
	u.t.Helper()
	Eventually(u.t, fmt.Sprintf("%d requests reach %s", n, u.Addr), func() bool { return len(u.Hits()) >= n })
	return u.Hits()
}

// WantHits fails the test unless there were exactly n requests, and returns them.
func (u *Upstream) WantHits(n int) []Hit {
	u.t.Helper()
	hits := u.Hits()
	if len(hits) != n {
		u.t.Fatalf("%s got %d requests, want %d", u.Addr, len(hits), n)
	}
	return hits
}

// WantEachOnce fails the test unless each of the bodies arrived once, and no other did.
func (u *Upstream) WantEachOnce(bodies ...string) {
	u.t.Helper()
	counts := map[string]int{}
	for _, hit := range u.Hits() {
		counts[hit.Body]++
	}
	for _, body := range bodies {
		if counts[body] != 1 {
			u.t.Errorf("%.80q arrived %d times, want once", body, counts[body])
		}
		delete(counts, body)
	}
	for body := range counts {
		u.t.Errorf("%.80q arrived, and shouldn't have", body)
	}
}
