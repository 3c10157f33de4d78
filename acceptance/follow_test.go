package acceptance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	kit "github.com/hookguard/hookguard/internal/testkit"
)

// queuedN8n is a simulated n8n, with its API under another path, whose executions wait until it gets a worker.
type queuedN8n struct {
	*n8ntest.Server
	addr string
}

func startQueuedN8n(t *testing.T, runs ...n8ntest.Run) queuedN8n {
	n8n := new(n8ntest.Server)
	n8n.Set(func(s *n8ntest.Settings) {
		s.NoWorker, s.APIPath, s.Plan = true, "/n8n/rest-api/v1", n8ntest.Script(runs...)
	})
	server := httptest.NewServer(n8n)
	t.Cleanup(server.Close)
	return queuedN8n{n8n, server.Listener.Addr().String()}
}

func (n queuedN8n) work() { n.Set(func(s *n8ntest.Settings) { s.NoWorker = false }) }

func (n queuedN8n) config(store kit.Store, options ...string) kit.Config {
	return kit.Config{
		App:  fmt.Sprintf("%s\nn8n http://%s {\napi_key k\napi_path /n8n/rest-api/v1\n}", store.Line, n.addr),
		Site: fmt.Sprintf("hookguard /webhook/* %s {\nto %s\n%s\n%s\n}\n", route, n.addr, longWait, lines(options...)),
	}
}

func TestARunningEventOutlastsAKillAndShowsEverywhere(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		n8n, body := startQueuedN8n(t, n8ntest.TypeError), kit.Payload("k")
		c := kit.StartCaddy(t, n8n.config(store, "stuck_after 1s", "max_running 1"))
		first := c.Post(hook, body).Want(t, http.StatusOK, "delivered")
		id := c.Events(route, "running")[0].ID
		c.Post(hook, kit.Payload("next")).Want(t, http.StatusAccepted, "queued")
		c.Kill()
		c.Start()
		assert.Equal(t, first.Body, c.Post(hook, body).Want(t, http.StatusOK, "duplicate").Body)
		assert.Regexp(t, `RUNNING\nn8n +running +closed +1 +0 .* 1\n`, command(t, c, 0, "status"))
		assert.Contains(t, command(t, c, 5, "discard", id), "running")
		for _, gauge := range []string{"running", "stuck"} {
			kit.Eventually(t, "the gauge "+gauge, func() bool { return c.Metric("caddy_hookguard_"+gauge, `route="n8n"`) == 1 })
		}

		n8n.Set(func(s *n8ntest.Settings) { s.APIStatus = http.StatusUnauthorized })
		kit.Eventually(t, "the key is refused", func() bool {
			return strings.Contains(c.Admin(http.MethodGet, "/hookguard/routes", "").Body, "n8n_trouble")
		})
		assert.Contains(t, command(t, c, 2, "status", "--check"), "refuses hookguard's API key")
		n8n.Set(func(s *n8ntest.Settings) { s.APIStatus = 0 })

		n8n.work()
		assert.Equal(t, "workflow_failed", c.AwaitState(id, "dead").Cause)
		assert.Regexp(t, "resumes execution 1 at node Step.*draft", command(t, c, 0, "replay", "--dry-run", id))
		assert.Regexp(t, "Resumed at the failed node.*: 1", command(t, c, 0, "replay", "--key", "k", "--dry-run"))
		n8n.Prune()
		assert.Contains(t, command(t, c, 5, "replay", id), "starts from the top")
		assert.Contains(t, command(t, c, 0, "replay", "--dry-run", id), "takes --from-top")
		assert.Equal(t, n8ntest.Count{Sent: 1}, n8n.Count(body))
		command(t, c, 0, "replay", "--from-top", id)
		c.AwaitState(id, "delivered")
		assert.Equal(t, n8ntest.Count{Sent: 2, Succeeded: 1}, n8n.Count(body))
		assert.Contains(t, command(t, c, 0, "replay", "--dry-run", id), "takes --force")
	})
}

func TestARunningEventMovesIntoRedis(t *testing.T) {
	t.Parallel()
	n8n, body := startQueuedN8n(t, n8ntest.Overloaded), kit.Payload("k")
	c := kit.StartCaddy(t, n8n.config(kit.Store{}))
	first := c.Post(hook, body).Want(t, http.StatusOK, "delivered")
	id := c.Events(route, "running")[0].ID
	c.Configure(n8n.config(kit.StartRedis(t).Store()))
	c.Reload()
	awaitMove(t, c)
	assert.Equal(t, first.Body, c.Post(hook, body).Want(t, http.StatusOK, "duplicate").Body)
	assert.Equal(t, 1, c.Route(route).Running)
	n8n.work()
	c.AwaitState(id, "delivered")
	assert.Equal(t, n8ntest.Count{Sent: 1, Resumed: 1, Succeeded: 1}, n8n.Count(body))
}

func TestTheConsoleFollowsARunAndSaysWhereAReplayStarts(t *testing.T) {
	t.Parallel()
	n8n, body := startQueuedN8n(t, n8ntest.TypeError), kit.Payload("k")
	c := startWithConsole(t, n8n.config(kit.Store{}))
	c.Post(hook, body).Want(t, http.StatusOK, "delivered")
	id := c.Events(route, "running")[0].ID
	b := openBrowser(t, c)
	b.Await("#running", "1running")
	b.inspect("running", "?event="+id)
	b.Await("#run", "Running in n8n")

	n8n.work()
	b.Await("#plan", "resumes execution 1 at node Step")
	b.inspect("plan", "?event="+id)
	b.Do(chromedp.Click("input[name=from_top]"), chromedp.Click("button[value=replay]"))
	b.Await("#state", "delivered")
	assert.Equal(t, n8ntest.Count{Sent: 2, Succeeded: 1}, n8n.Count(body))
}
