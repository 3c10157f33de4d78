package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// command runs `caddy hookguard`, checks its exit code, and returns all it printed.
func command(t *testing.T, c *kit.Caddy, wantCode int, args ...string) string {
	t.Helper()
	stdout, stderr, err := c.Run(append([]string{"hookguard"}, args...)...)
	var code int
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	}
	require.Equal(t, wantCode, code, "%v: %v\n%s%s", args, err, stdout, stderr)
	return stdout + stderr
}

func TestAPauseOutlastsARestart(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up)
		command(t, c, 0, "pause", route)
		bodies := enqueue(t, c, 500)
		c.Restart()
		assert.Regexp(t, `n8n +paused +closed +500`, command(t, c, 2, "status", "--check"))
		up.WantHits(0)
		command(t, c, 0, "resume", route)
		c.AwaitIdle(route)
		up.WantEachOnce(bodies...)
	})
}

func TestTheCommandLine(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusInternalServerError, "no\x1b[2J"))
		store.Line += "triage rules\n"
		settings := config(store, up, "retry {\nattempts 1\n}", longWait, "history 1", "require_approval @refund")
		settings.Site += "@refund query refund=*"
		c := kit.StartCaddy(t, settings)
		odd := c.Post(hook, `{"webhookId":"a\u001b[31m","x":"`+"\u009b"+`"}`).Ack(t).ID
		for i := range 3 {
			c.Post(hook, kit.Payload(fmt.Sprint(i)))
		}
		held := c.Post(hook+"?refund=1", kit.Payload("held")).Want(t, http.StatusAccepted, "queued").Ack(t).ID
		up.Script()

		for _, out := range []string{command(t, c, 0, "events", "--cause", "attempts_exhausted", "--since", "1h"), command(t, c, 0, "show", odd)} {
			assert.Contains(t, out, `a\x1b[31m`)
			assert.False(t, strings.ContainsAny(out, "\x1b\u009b"), out)
		}
		assert.Equal(t, 4, strings.Count(command(t, c, 0, "export", "--state", "dead"), `"body":`))
		assert.Contains(t, command(t, c, 1, "events", "--state", "gone"), "state:")
		assert.Contains(t, command(t, c, 4, "show", "nonsense"), "no such event")
		assert.Contains(t, command(t, c, 4, "events", "--route", "n9n"), "no such route")
		assert.Contains(t, command(t, c, 4, "export", "--route", "n9n"), "no such route")
		assert.Contains(t, command(t, c, 0, "events", "--route", route, "--key", "unknown"), "No event matches")
		command(t, c, 5, "replay", held)

		assert.Contains(t, command(t, c, 0, "replay", "--route", route, "--dry-run"), "4 of 4 would be replayed")
		assert.Contains(t, c.Admin(http.MethodPost, "/hookguard/events/discard?key=1&dry_run=true", "").Body, `"matched":1,`)
		command(t, c, 0, "discard", odd, "--who", "pat", "--category", "LOGIC", "--note", "junk")
		assert.Contains(t, command(t, c, 0, "replay", "--all", "--json"), `"done": 3`)
		up.AwaitHits(7)
		command(t, c, 0, "approve", held)
		c.AwaitIdle(route)
		up.WantHits(8)

		assert.Len(t, c.Events(route, ""), 1)
		decisions := c.Admin(http.MethodGet, "/hookguard/decisions", "").Body
		assert.Regexp(t, `"event_id":"`+odd+`".*"category":"UNKNOWN".*"who":"pat".*"category":"LOGIC","note":"junk"`, decisions)
		assert.Contains(t, command(t, c, 0, "export", "--cases"), `"label":"LOGIC"`)
		c.Stop()
		command(t, c, 3, "status")
	})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	up, channel, n8n := kit.NewUpstream(t), kit.StartUpstream(t), kit.StartUpstream(t, kit.Reply(http.StatusUnauthorized, "{}"))
	store := kit.StartRedis(t).Store()
	store.Line += fmt.Sprintf("alert webhook http://%s\nn8n http://%s {\napi_key k\n}\ntriage ollama http://%s {\nmodel m\n}", channel.Addr, n8n.Addr, up.Addr)
	c := guard(t, store, up)
	out := command(t, c, 2, "doctor")
	for _, line := range []string{`ok +store`, `warning +durability .*\n +Fix: set appendonly yes`, `failing +upstream of n8n`,
		`failing +n8n API .*refused.*\n +Fix: .*execution:retry`, `failing +triage`, `ok +alert webhook`} {
		assert.Regexp(t, line, out)
	}
	up.Up()
	c.Configure(config(kit.Store{}, up))
	c.Reload()
	assert.Regexp(t, `ok +upstream of n8n`, command(t, c, 0, "doctor"))
}

func TestAStoreOutageAlertsFromMemory(t *testing.T) {
	t.Parallel()
	channel, store := kit.StartUpstream(t), kit.StartRedis(t).Store()
	store.Line += "alert webhook http://" + channel.Addr + "\nalert_when {\nfor 0\n}"
	guard(t, store, kit.StartUpstream(t))
	store.Redis.Kill()
	assert.Regexp(t, `store_unreachable.*"resolved":false`, channel.AwaitHits(1)[0].Body)
	store.Redis.Start()
	assert.Regexp(t, `store_unreachable.*"resolved":true`, channel.AwaitHits(2)[1].Body)
}
