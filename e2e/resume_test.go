//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const reportToken = "report-token"

// withAPI runs test with n8n's API configured, and app and route added to the two blocks.
func withAPI(t *testing.T, app, route string, test func(*testing.T, *kit.Caddy, *n8nServer, sink)) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, n8n *n8nServer, sink sink) {
		c.Configure(apiConfig(t, n8n, "", app, route))
		c.Reload()
		test(t, c, n8n, sink)
	})
}

func apiConfig(t *testing.T, n8n *n8nServer, safe, app, route string) kit.Config {
	if strings.HasSuffix(t.Name(), "/redis") {
		app += "\n" + kit.StartRedis(t).Store().Line
	}
	return kit.Config{
		App: fmt.Sprintf("%s\nn8n http://%s {\napi_key %s\n%s\n}", app, n8n.Addr, n8n.APIKey, safe),
		Site: fmt.Sprintf("hookguard /webhook/* n8n {\nto %s\n%s\n}\nhookguard_errors /hookguard/errors {\ntoken %[3]s\n}\nhookguard_seen /hookguard/seen {\ntoken %[3]s\n}",
			n8n.Addr, route, reportToken),
	}
}

// failStep has /step answer with what status returns for each event's nth call,
// and passes the error workflow's reports on to hookguard.
func (s sink) failStep(c *kit.Caddy, status func(nth int) int) {
	var calls sync.Map
	s.Script(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		code := http.StatusOK
		switch r.URL.Path {
		case "/error":
			_, _ = kit.Try(c.Request(http.MethodPost, "/hookguard/errors", string(body), "Authorization: Bearer "+reportToken))
		case "/step":
			var call struct{ WebhookID string }
			_ = json.Unmarshal(body, &call)
			n, _ := calls.LoadOrStore(call.WebhookID, new(atomic.Int32))
			code = status(int(n.(*atomic.Int32).Add(1)))
		}
		kit.Reply(code, `{"ok":true}`, "Content-Type: application/json")(w, r)
	})
}

func failFirst(times, status int) func(int) int {
	return func(nth int) int {
		if nth <= times {
			return status
		}
		return http.StatusOK
	}
}

// wantRuns also checks that no first step ran twice.
func (s sink) wantRuns(ids []string, step, after int) {
	s.t.Helper()
	for name, want := range map[string]int{"/before": 1, "/step": step, "/after": after} {
		runs := s.Runs(name)
		for _, id := range ids {
			require.Len(s.t, runs[id], want, "%s of %s", name, id)
		}
	}
}

func awaitReports(t *testing.T, c *kit.Caddy, state string, n int) []kit.Event {
	t.Helper()
	kit.Within(t, n8nPatience, fmt.Sprintf("%d reports are %s", n, state), func() bool {
		return len(c.Events("n8n-errors", state)) == n && c.Route("n8n-errors").Pending == 0
	})
	return c.Events("n8n-errors", state)
}

func TestA529InTheMiddleRepeatsNoFirstStep(t *testing.T) {
	withAPI(t, "", "", func(t *testing.T, c *kit.Caddy, _ *n8nServer, sink sink) {
		sink.failStep(c, failFirst(1, 529))
		ids := eventIDs(t, 20)
		var senders sync.WaitGroup
		for _, id := range ids {
			senders.Go(func() { send(t, c, id) })
		}
		senders.Wait()
		awaitDrained(t, c)
		sink.wantRuns(ids, 2, 1)
		for _, ev := range c.Events("n8n", "") {
			require.Contains(t, c.Admin(http.MethodGet, "/hookguard/events/"+ev.ID, "").Body, `"via":"resumed"`)
		}
		awaitReports(t, c, "discarded", 20)
	})
}

func TestAWorkflowThatOutlastsTheTimeoutRunsOnce(t *testing.T) {
	withAPI(t, "", "timeout 2s\nwait 0", func(t *testing.T, c *kit.Caddy, _ *n8nServer, sink sink) {
		ids := eventIDs(t, 1)
		id := c.Post("/webhook/slow", kit.Payload(ids[0])).Ack(t).ID
		awaitDrained(t, c)
		require.Equal(t, "delivered", c.Event(id).State)
		sink.WantEachRanOnce(ids)
	})
}

func TestADeadLetterNamesItsCauseAndItsReplayResumes(t *testing.T) {
	withAPI(t, "triage rules", "retry {\nattempts 2\n}\nwait 0\nfollow off", func(t *testing.T, c *kit.Caddy, _ *n8nServer, sink sink) {
		sink.failStep(c, failFirst(2, 401))
		ids := eventIDs(t, 1)
		id := c.Post("/webhook/last", kit.Payload(ids[0])).Ack(t).ID
		require.Equal(t, "LOGIC", c.AwaitState(id, "dead").Verdict.Category)
		for _, report := range awaitReports(t, c, "discarded", 2) {
			require.Contains(t, c.Admin(http.MethodGet, "/hookguard/events/"+id, "").Body, report.ID)
		}
		require.True(t, c.Replay(id).OK())
		c.AwaitState(id, "delivered")
		sink.wantRuns(ids, 3, 1)
	})
}

func TestAnAllowlistedWorkflowThatFailsAfterIts200IsResumed(t *testing.T) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, n8n *n8nServer, sink sink) {
		c.Configure(apiConfig(t, n8n, "retry_safe hg-received", "triage rules {\ndelays 1s 1s\n}", "follow off"))
		c.Reload()
		sink.failStep(c, failFirst(2, 529))
		ids := eventIDs(t, 1)
		c.Post("/webhook/received", kit.Payload(ids[0])).Want(t, http.StatusOK, "delivered")
		awaitReports(t, c, "delivered", 1)
		awaitReports(t, c, "discarded", 1)
		require.Zero(t, c.Route("n8n-errors").Dead)
		sink.wantRuns(ids, 3, 1)
	})
}

// create posts to n8n's API and returns the new thing's id.
func (n *n8nServer) create(t *testing.T, path, body string) string {
	t.Helper()
	answer := n.api(t, http.MethodPost, path, body)
	require.True(t, answer.OK(), answer.String())
	var created struct{ ID string }
	answer.Decode(t, &created)
	return created.ID
}

// publish imports a workflow file, with pairs of its text replaced.
func (n *n8nServer) publish(t *testing.T, file string, replacements ...string) string {
	t.Helper()
	id := n.create(t, "workflows", workflowBody(t, file, replacements...))
	n.create(t, "workflows/"+id+"/activate", "{}")
	return id
}

func workflowBody(t *testing.T, file string, replacements ...string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var workflow struct {
		Name        string          `json:"name"`
		Nodes       json.RawMessage `json:"nodes"`
		Connections json.RawMessage `json:"connections"`
		Settings    json.RawMessage `json:"settings"`
	}
	require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(string(text))), &workflow))
	body, err := json.Marshal(workflow)
	require.NoError(t, err)
	return string(body)
}

// publishShipped imports a workflow from deploy/n8n, and makes the two changes that its note asks for.
func (n *n8nServer) publishShipped(t *testing.T, c *kit.Caddy, file string) string {
	credential := n.create(t, "credentials", `{"name":"hookguard","type":"httpBearerAuth","data":{"token":"`+reportToken+`"}}`)
	return n.publish(t, "../deploy/n8n/"+file, "https://hooks.example.com", "http://"+c.Addr,
		`"notesInFlow"`, `"credentials":{"httpBearerAuth":{"id":"`+credential+`","name":"hookguard"}},"notesInFlow"`)
}

func TestABrokenCredentialAfterA200SendsOneEmail(t *testing.T) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, n8n *n8nServer, sink sink) {
		ids, mail := eventIDs(t, 1), kit.StartSMTP(t)
		path := "broken-" + strings.ReplaceAll(t.Name(), "/", "-")
		workflow := n8n.publish(t, "n8n/workflows/received.json",
			"hg-error", n8n.publishShipped(t, c, "error-workflow.json"), `"path": "received"`, `"path": "`+path+`"`)
		c.Configure(apiConfig(t, n8n, "retry_safe "+workflow,
			"triage rules {\ndelays 1s\n}\nalert_interval 1s\nalert email "+mail.URL()+" {\n"+
				"to ops@example.com\nfrom hookguard@example.com\n}", "follow off"))
		c.Reload()
		sink.failStep(c, failFirst(100, http.StatusUnauthorized))

		c.Post("/webhook/"+path, kit.Payload(ids[0]))
		awaitReports(t, c, "dead", 1)
		kit.Eventually(t, "the email arrives", func() bool { return len(mail.Messages()) > 0 })
		c.Stop()
		require.Len(t, mail.Messages(), 1)
		t.Log(mail.Messages()[0])
		for _, want := range []string{"hookguard received", "Step", "401", "LOGIC", "No retry"} {
			require.Contains(t, mail.Messages()[0], want)
		}
		require.NotContains(t, mail.Messages()[0], ids[0])
		sink.wantRuns(ids, 1, 0)
	})
}

func TestTheSeenSubWorkflow(t *testing.T) {
	withAPI(t, "", "", func(t *testing.T, c *kit.Caddy, n8n *n8nServer, _ sink) {
		path := strings.ReplaceAll(t.Name(), "/", "-")
		n8n.publish(t, "testdata/seen-caller.json", "SEEN_ID", n8n.publishShipped(t, c, "seen-workflow.json"), "PATH", path)
		for _, want := range []string{`"duplicate":false`, `"duplicate":true`} {
			require.Contains(t, c.Post("/webhook/"+path, `{"key":"order-7"}`).Body, want)
		}
	})
}
