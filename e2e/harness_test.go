//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// The workflows in n8n/workflows report to this address, so tests take turns.
const sinkAddr = "127.0.0.1:15700"

const n8nPatience = 4 * time.Minute

// n8nServer is a real n8n with the workflows of n8n/workflows.
type n8nServer struct {
	Addr   string
	APIKey string

	// install is its folder in the cache, and data its own.
	install, data string
	env           []string
	out           kit.Output
	proc          *kit.Process
}

// One n8n serves all tests, because it takes a minute to prepare.
var shared = n8nServer{install: "n8n"}

func TestMain(m *testing.M) {
	var err error
	if shared.data, err = os.MkdirTemp("", "hookguard-n8n-"); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if shared.proc != nil {
		shared.proc.Kill()
	}
	os.RemoveAll(shared.data)
	os.Exit(code)
}

// useN8n returns the shared n8n, once it serves webhooks.
func useN8n(t *testing.T) *n8nServer {
	t.Helper()
	n := &shared
	if n.APIKey == "" {
		n.bootstrap(t)
	}
	if n.proc == nil || n.proc.Exited() {
		n.Start(t)
	}
	n.AwaitServing(t)
	return n
}

// startN8n returns an n8n for one test, from a folder in the cache and with more in its environment.
func startN8n(t *testing.T, install string, env ...string) *n8nServer {
	t.Helper()
	n := &n8nServer{install: install, data: t.TempDir(), env: env}
	n.bootstrap(t)
	n.Start(t)
	t.Cleanup(func() { n.proc.Kill() })
	n.AwaitServing(t)
	return n
}

func (n *n8nServer) installDir(t *testing.T) string { return filepath.Join(kit.CacheDir(t), n.install) }

func (n *n8nServer) bootstrap(t *testing.T) {
	t.Helper()
	port := kit.FreePorts(t, 2) // The second is for n8n's task runner.
	n.Addr = kit.Loopback(port)
	n.env = slices.Concat(os.Environ(), n.env, []string{fmt.Sprint("N8N_PORT=", port), "N8N_USER_FOLDER=" + n.data})

	cmd := exec.Command("n8n/setup.sh", "bootstrap", n.installDir(t))
	cmd.Env = n.env
	setup := kit.Spawn(t, cmd, &n.out)
	defer setup.Kill()
	kit.Within(t, 2*n8nPatience, "n8n is prepared", setup.Exited)
	key, err := os.ReadFile(filepath.Join(n.data, "api-key"))
	if err != nil {
		t.Fatalf("preparing n8n: %v", err)
	}
	n.APIKey = string(key)
}

// Start launches n8n, and doesn't wait for it.
func (n *n8nServer) Start(t *testing.T) {
	t.Helper()
	n.proc = n.spawn(t, "start", &n.out)
}

func (n *n8nServer) spawn(t *testing.T, command string, out *kit.Output, env ...string) *kit.Process {
	t.Helper()
	cmd := exec.Command("bash", "-c", `. "$0/env.sh" && exec n8n "$1"`, n.installDir(t), command)
	cmd.Env = slices.Concat(n.env, env)
	return kit.Spawn(t, cmd, out)
}

// AwaitServing waits for a webhook to run: a starting n8n answers 200 to anything.
func (n *n8nServer) AwaitServing(t *testing.T) {
	t.Helper()
	n.proc.Await(t, n8nPatience, "n8n serves webhooks", func() bool {
		answer, err := kit.Try(kit.NewRequest(t, http.MethodPost, "http://"+n.Addr+"/webhook/echo", kit.Payload("serving")))
		return err == nil && strings.Contains(answer.Body, `"serving"`)
	})
}

// Stop sends SIGTERM and waits for the exit.
func (n *n8nServer) Stop(t *testing.T) {
	t.Helper()
	if err := n.proc.Stop(t, n8nPatience); err != nil {
		t.Logf("n8n's exit: %v", err)
	}
}

// execution is n8n's own word on a run.
type execution struct {
	ID, Status, Mode, WorkflowID string
	RetryOf                      json.Number
	StartedAt, StoppedAt         time.Time
}

func (n *n8nServer) api(t *testing.T, method, path, body string) kit.Answer {
	t.Helper()
	return kit.Send(t, kit.NewRequest(t, method, "http://"+n.Addr+"/api/v1/"+path, body, "X-N8N-API-KEY: "+n.APIKey))
}

func (n *n8nServer) Execution(t *testing.T, id string) (x execution) {
	t.Helper()
	n.api(t, http.MethodGet, "executions/"+id, "").Decode(t, &x)
	return x
}

// Ended returns the executions that have ended, of those that started after a time.
func (n *n8nServer) Ended(t *testing.T, after time.Time) (all []execution) {
	t.Helper()
	for query := "limit=250"; ; {
		var page struct {
			Data       []execution
			NextCursor string
		}
		n.api(t, http.MethodGet, "executions?"+query, "").Decode(t, &page)
		all = append(all, slices.DeleteFunc(page.Data, func(x execution) bool { return !x.StartedAt.After(after) })...)
		if query = "cursor=" + url.QueryEscape(page.NextCursor); page.NextCursor == "" {
			return all
		}
	}
}

// sink takes the workflows' calls to /before, /step, /after and /error.
type sink struct {
	*kit.Upstream
	t *testing.T
}

func startSink(t *testing.T) sink {
	t.Helper()
	up := kit.NewUpstreamAt(t, sinkAddr, kit.Reply(http.StatusOK, `{"ok":true}`, "Content-Type: application/json"))
	up.Up()
	return sink{up, t}
}

// Runs returns, for each webhookId, the executions that called a step.
func (s sink) Runs(step string) map[string][]string {
	s.t.Helper()
	runs := map[string][]string{}
	for _, hit := range s.Hits() {
		if hit.URI != step {
			continue
		}
		var call struct {
			WebhookID   string `json:"webhookId"`
			ExecutionID string `json:"executionId"`
		}
		if err := json.Unmarshal([]byte(hit.Body), &call); err != nil {
			s.t.Fatal(err)
		}
		runs[call.WebhookID] = append(runs[call.WebhookID], call.ExecutionID)
	}
	return runs
}

// WantEachRanOnce checks that every event went through every step once, and logs the figures.
func (s sink) WantEachRanOnce(ids []string) {
	s.t.Helper()
	for _, step := range []string{"/before", "/step", "/after"} {
		runs := s.Runs(step)
		var total, missing, repeated int
		for _, id := range ids {
			n := len(runs[id])
			total += n
			switch {
			case n == 0:
				missing++
			case n > 1:
				repeated++
			}
			if n != 1 {
				s.t.Errorf("%s: event %s ran in executions %v, want one", step, id, runs[id])
			}
		}
		s.t.Logf("%-7s %d events, %d runs, %d missing, %d repeated", step, len(ids), total, missing, repeated)
	}
}

// beforeN8n runs test on each store in turn, with Caddy in front of n8n on default settings.
func beforeN8n(t *testing.T, test func(*testing.T, *kit.Caddy, *n8nServer, sink)) {
	for _, name := range []string{"file", "redis"} {
		t.Run(name, func(t *testing.T) {
			var store kit.Store
			if name == "redis" {
				store = kit.StartRedis(t).Store()
			}
			n8n := useN8n(t)
			c := kit.StartCaddy(t, kit.Config{App: store.Line, Site: "hookguard /webhook/* n8n {\nto " + n8n.Addr + "\n}"})
			test(t, c, n8n, startSink(t))
		})
	}
}
