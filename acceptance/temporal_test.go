package acceptance

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc/codes"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// workflowInput is declared apart from the product's type, so that a change to it fails a test.
type workflowInput struct {
	EventID    string      `json:"event_id"`
	Method     string      `json:"method"`
	Path       string      `json:"path"`
	Query      url.Values  `json:"query"`
	Headers    http.Header `json:"headers"`
	Body       string      `json:"body"`
	BodyBase64 []byte      `json:"body_base64"`
}

// temporalServer is a real dev server with a real worker.
type temporalServer struct {
	client client.Client

	mu   sync.Mutex
	runs map[string][]string // run ids by workflow id
}

func startTemporal(t *testing.T, port int) *temporalServer {
	program, err := exec.LookPath("temporal")
	if err != nil {
		program = filepath.Join(kit.CacheDir(t), "bin", "temporal")
	}
	require.FileExists(t, program, "run make test-tools")
	process := kit.Spawn(t, exec.Command(program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(port)), new(kit.Output))
	t.Cleanup(process.Kill)
	s := &temporalServer{runs: map[string][]string{}}
	process.Await(t, kit.Patience, "Temporal serves", func() bool {
		if !kit.Listening(kit.Loopback(port)) {
			return false
		}
		s.client, err = client.Dial(client.Options{HostPort: kit.Loopback(port), Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		return err == nil
	})
	t.Cleanup(s.client.Close)
	w := worker.New(s.client, "hooks", worker.Options{DeadlockDetectionTimeout: kit.Patience})
	w.RegisterWorkflowWithOptions(s.echo, workflow.RegisterOptions{Name: "Echo"})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return s
}

// echo returns its argument, or fails with the error type that the query names.
func (s *temporalServer) echo(ctx workflow.Context, in workflowInput) (workflowInput, error) {
	run := workflow.GetInfo(ctx).WorkflowExecution
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.runs[run.ID], run.RunID) {
		s.runs[run.ID] = append(s.runs[run.ID], run.RunID)
	}
	if kind := in.Query.Get("fail"); kind != "" {
		return in, temporal.NewApplicationError("asked to fail", kind)
	}
	return in, nil
}

// await waits for an event's latest run to end, and checks how many it had.
func (s *temporalServer) await(t *testing.T, id string, runs int) (in workflowInput, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), kit.Patience)
	defer cancel()
	err = s.client.GetWorkflow(ctx, id, "").Get(ctx, &in)
	s.mu.Lock()
	defer s.mu.Unlock()
	assert.Len(t, s.runs[id], runs)
	return in, err
}

func (s *temporalServer) wantOneRun(t *testing.T, id string) workflowInput {
	t.Helper()
	in, err := s.await(t, id, 1)
	require.NoError(t, err)
	return in
}

func toTemporal(addr, wait string, options ...string) kit.Config {
	return kit.Config{Site: directive(route, wait, "scope header:X-Tenant", "retry {\nattempts 1\nbase 50ms\ncap 200ms\n}",
		fmt.Sprintf("deliver {\nhookguard_temporal %s {\ntask_queue hooks\nworkflow Echo\n%s\n}\n}", addr, strings.Join(options, "\n")))}
}

func eventID(a kit.Answer) string { return a.Header.Get("Hookguard-Event-Id") }

func TestTemporal(t *testing.T) {
	t.Parallel()
	port := kit.FreePort(t)
	addr := kit.Loopback(port)
	const noWait = "wait 0"
	c := kit.StartCaddy(t, toTemporal(addr, noWait))

	// With one attempt allowed, an outage that spent it would leave a dead letter.
	early := eventID(c.Post(hook, kit.Payload("early")).Want(t, http.StatusAccepted, "queued"))
	assert.Equal(t, "unavailable", awaitAttempts(t, c, early, 1).Attempts[0].Outcome)
	assert.Contains(t, command(t, c, 2, "doctor"), addr)
	s := startTemporal(t, port)
	assert.Regexp(t, `ok +upstream of n8n`, command(t, c, 0, "doctor"))
	c.AwaitState(early, "delivered")
	s.wantOneRun(t, early)

	c.Configure(toTemporal(addr, longWait, "retry {\nattempts 2\nbase 10ms\nnon_retryable Fatal\n}"))
	c.Reload()

	deliver := func(t *testing.T, path, body string, headers ...string) string {
		t.Helper()
		return eventID(c.Post(path, body, headers...).Want(t, http.StatusOK, "delivered"))
	}
	wantRejected := func(t *testing.T, body string, status int, mention string) {
		t.Helper()
		wantProblem(t, c.Post(hook, body).Want(t, status, "rejected"), status, mention)
	}

	t.Run("one run for copies and a replay", func(t *testing.T) {
		body, headers := kit.Payload("a"), []string{"Authorization: Bearer s", "X-Tenant: t", "X-Kind: k", "Hookguard-Event-Id: forged"}
		id := deliver(t, hook+"?n=1&token=s", body, headers...)
		in := s.wantOneRun(t, id)
		assert.Equal(t, workflowInput{
			EventID: id, Method: "POST", Path: hook, Query: url.Values{"n": {"1"}, "token": {"[redacted]"}}, Headers: in.Headers, Body: body,
		}, in)
		wantHeader(t, in.Headers, "Authorization", "[redacted]")
		wantHeader(t, in.Headers, "X-Tenant", "[redacted]")
		wantHeader(t, in.Headers, "X-Kind", "k")

		c.Post(hook, body, headers...).Want(t, http.StatusOK, "duplicate")
		stdout, stderr, err := c.Run("hookguard", "replay", "--force", id)
		require.NoError(t, err, stdout+stderr)
		attempts := awaitAttempts(t, c, id, 2).Attempts
		assert.Equal(t, "delivered", attempts[1].Outcome)
		assert.NotEmpty(t, attempts[0].RequestID)
		assert.Equal(t, attempts[0].RequestID, attempts[1].RequestID)
		s.wantOneRun(t, id)
	})
	t.Run("a binary body", func(t *testing.T) {
		assert.Equal(t, []byte("\xff\x00"), s.wantOneRun(t, deliver(t, hook, "\xff\x00")).BodyBase64)
	})
	t.Run("an unguarded method starts nothing", func(t *testing.T) {
		assert.Equal(t, http.StatusMethodNotAllowed, kit.Send(t, c.Request("GET", hook, "", "Hookguard-Event-Id: forged")).Code)
	})
	t.Run("the retry policy", func(t *testing.T) {
		for kind, runs := range map[string]int{"Passing": 2, "Fatal": 1} {
			_, err := s.await(t, deliver(t, hook+"?fail="+kind, kit.Payload(kind)), runs)
			assert.ErrorContains(t, err, "asked to fail")
		}
	})
	t.Run("too large", func(t *testing.T) {
		wantRejected(t, strings.Repeat("x", 2<<20), http.StatusRequestEntityTooLarge, "exceeds limit")
		wantRejected(t, strings.Repeat("x", 4<<20), http.StatusRequestEntityTooLarge, "larger than max")
	})
	t.Run("an unknown namespace", func(t *testing.T) {
		c.Configure(toTemporal(addr, longWait, "namespace nowhere"))
		c.Reload()
		wantRejected(t, kit.Payload("b"), http.StatusUnprocessableEntity, "nowhere")
	})

	// The dev server has neither TLS nor keys, so a proxy checks them.
	server, own := newTLSIdentity(t, "temporal.test"), newTLSIdentity(t, "hookguard.test")
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	proxy.Transport = transport
	var next atomic.Pointer[http.HandlerFunc] // takes one request in the proxy's place
	refuse := func(code codes.Code) http.HandlerFunc {
		return kit.Reply(http.StatusOK, "", "Content-Type: application/grpc", fmt.Sprintf("Grpc-Status: %d", code), "Grpc-Message: refused")
	}
	front := startMTLS(t, server, own, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right-key" {
			refuse(codes.Unauthenticated)(w, r)
		} else if step := next.Swap(nil); step != nil {
			(*step)(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})
	certificate := fmt.Sprintf("cert %s\nkey %s", own.certFile, own.keyFile)
	secure := func(wait, certificate, key string) {
		c.Configure(toTemporal(front, wait, "api_key "+key, fmt.Sprintf("tls {\nca %s\nserver_name temporal.test\n%s\n}", server.certFile, certificate)))
		c.Reload()
	}

	t.Run("mTLS and an API key", func(t *testing.T) {
		secure(longWait, certificate, "wrong-key")
		wantRejected(t, kit.Payload("c"), http.StatusForbidden, "refused")
		secure(noWait, "", "right-key")
		id := eventID(c.Post(hook, kit.Payload("d")).Want(t, http.StatusAccepted, "queued"))
		awaitAttempts(t, c, id, 1)
		secure(longWait, certificate, "right-key")
		assert.Equal(t, "unavailable", c.AwaitState(id, "delivered").Attempts[0].Outcome)
		s.wantOneRun(t, id)
		assert.NotContains(t, c.Logs(), "right-key")
	})
	t.Run("throttled", func(t *testing.T) {
		next.Store(new(refuse(codes.ResourceExhausted)))
		assert.Equal(t, "throttled", c.AwaitState(eventID(c.Post(hook, kit.Payload("e"))), "delivered").Attempts[0].Outcome)
	})
	t.Run("a reload spares a start in flight", func(t *testing.T) {
		held, release := kit.Hold(proxy.ServeHTTP)
		defer release()
		next.Store(&held)
		answers := make(chan kit.Answer, 1)
		request := c.Request("POST", hook, kit.Payload("f"))
		go func() {
			answer, _ := kit.Try(request)
			answers <- answer
		}()
		kit.Within(t, 10*time.Second, "the start is in flight", func() bool { return next.Load() == nil })
		c.Reload()
		release()
		id := eventID(<-answers)
		assert.Len(t, c.AwaitState(id, "delivered").Attempts, 1)
		s.wantOneRun(t, id)
	})
}
