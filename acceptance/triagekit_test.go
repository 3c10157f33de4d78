package acceptance

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const (
	workflowToken = "wf-plover"
	modelKey      = "key-heron"
	channelSecret = "channel-egret"

	withToken     = "Authorization: Bearer " + workflowToken
	reportsPath   = "/errors"
	reportsRoute  = "n8n-errors"
	takeReports   = "hookguard_errors " + reportsPath + " {\ntoken " + workflowToken + "\n}\n"
	twoQuickTries = "wait 0\nbreaker off\nretry {\nattempts 2\nbase 20ms\n}"
)

func lines(parts ...string) string { return strings.Join(parts, "\n") + "\n" }

// namedRoute returns a route for the path /<name>, which gives up after two attempts.
func namedRoute(name string, up *kit.Upstream, options ...string) string {
	return fmt.Sprintf("hookguard /%[1]s %[1]s {\n%s}\n", name, lines(append(options, twoQuickTries, "to "+up.Addr)...))
}

func postTo(t *testing.T, c *kit.Caddy, name, key string) string {
	t.Helper()
	return c.Post("/"+name, kit.Payload(key)).Want(t, http.StatusAccepted, "queued").Ack(t).ID
}

// fakeModel speaks Ollama's /api/chat.
type fakeModel struct {
	url     string
	mu      sync.Mutex
	prompts []string
}

// startModel answers by the failure's source. Sources that it doesn't know get a 404.
func startModel(t *testing.T, bySource map[string]http.HandlerFunc) *fakeModel {
	m := new(fakeModel)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		m.prompts = append(m.prompts, string(body))
		m.mu.Unlock()
		answer := bySource[gjson.Get(gjson.GetBytes(body, `messages.#(role=="user").content`).Str, "source").Str]
		if answer == nil || r.URL.Path != "/api/chat" {
			answer = http.NotFound
		}
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *fakeModel) asked() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.prompts)
}

func (m *fakeModel) block(options ...string) string {
	return fmt.Sprintf("triage ollama %s {\nmodel fake\napi_key %s\n%s}", m.url, modelKey, lines(options...))
}

func says(answer string) http.HandlerFunc {
	content, _ := json.Marshal(answer)
	return kit.Reply(http.StatusOK, fmt.Sprintf(`{"message":{"role":"assistant","content":%s},"done":true}`, content))
}

func judges(category string, confidence float64) http.HandlerFunc {
	return says(fmt.Sprintf(`{"category":%q,"confidence":%v,"reason":"so says the model"}`, category, confidence))
}

// alertMessage is what a webhook channel is sent.
type alertMessage struct {
	Route       string      `json:"route"`
	Workflow    string      `json:"workflow"`
	Cause       string      `json:"cause"`
	Title       string      `json:"title"`
	Error       string      `json:"error"`
	Verdict     kit.Verdict `json:"verdict"`
	Tried       string      `json:"tried"`
	Count       int         `json:"count"`
	EventID     string      `json:"event_id"`
	ExecutionID string      `json:"execution_id"`
	Text        string      `json:"text"`
}

// channel is a JSON webhook that receives alerts.
type channel struct {
	*kit.Upstream
	t *testing.T
}

func startChannel(t *testing.T) channel { return channel{kit.StartUpstream(t), t} }

func (ch channel) line() string { return "alert webhook http://" + ch.Addr + "/" + channelSecret }

// messages returns those so far that are about a route or a workflow.
func (ch channel) messages(about string) (found []alertMessage) {
	for _, hit := range ch.Hits() {
		var m alertMessage
		require.NoError(ch.t, json.Unmarshal([]byte(hit.Body), &m))
		if m.Route == about || m.Workflow == about {
			found = append(found, m)
		}
	}
	return found
}

func (ch channel) await(about string) alertMessage {
	ch.t.Helper()
	kit.Eventually(ch.t, "an alert on "+about, func() bool { return len(ch.messages(about)) > 0 })
	return ch.messages(about)[0]
}

// noGrouping lets a surplus alert show at once, where it would otherwise wait for its interval.
const noGrouping = "alert_interval 1ms"

// flush sends one more alert through the outbox, so that any earlier one has had its turn.
func (ch channel) flush(c *kit.Caddy) {
	ch.t.Helper()
	c.Post(reportsPath, `{"workflow":{"id":"flush"}}`, withToken).Want(ch.t, http.StatusAccepted, "queued")
	ch.await("flush")
}

func (ch channel) only(about string) alertMessage {
	ch.t.Helper()
	found := ch.messages(about)
	require.Len(ch.t, found, 1, "alerts on %s", about)
	require.Equal(ch.t, 1, found[0].Count, "failures in the alert on %s", about)
	return found[0]
}
