package acceptance

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func awaitMove(t *testing.T, c *kit.Caddy) {
	t.Helper()
	kit.Eventually(t, "the move is done", func() bool { return strings.Contains(c.Logs(), "moved the file store") })
}

func TestTheFileMovesIntoRedis(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*kit.Caddy){"reload": (*kit.Caddy).Reload, "restart": (*kit.Caddy).Restart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := kit.StartRedis(t)
			up := kit.StartUpstream(t, kit.Reply(http.StatusCreated, "made"), kit.Reply(http.StatusInternalServerError, ""), kit.Reply(http.StatusInternalServerError, ""), kit.Reply(http.StatusOK, ""))
			options := []string{longWait, "retry {\nattempts 1\n}"}
			c := guard(t, kit.Store{Line: "store file elsewhere.db\n"}, up, options...)
			old := []string{kit.Payload("delivered"), kit.Payload("dead"), kit.Payload("discarded")}
			c.Post(hook, old[0])
			dead := c.Post(hook, old[1]).Ack(t).ID
			c.Discard(c.Post(hook, old[2]).Ack(t).ID)
			command(t, c, 0, "pause", route)
			pending := enqueue(t, c, 300)

			c.Configure(config(redis.Store(), up, options...))
			change(c)
			wantCopies := func() {
				assert.Equal(t, "made", c.Post(hook, old[0]).Want(t, http.StatusCreated, "duplicate").Body)
				for _, body := range append(old[1:], pending[0], pending[299]) {
					c.Post(hook, body).Want(t, http.StatusAccepted, "duplicate")
				}
			}
			wantCopies()
			awaitMove(t, c)
			require.NoError(t, os.Remove(filepath.Join(c.Dir, "elsewhere.db")))
			c.Restart()
			wantCopies()
			assert.Len(t, c.Event(dead).Attempts, 1)
			assert.Contains(t, c.Admin(http.MethodGet, "/hookguard/decisions", "").Body, `"discard"`)
			up.WantHits(3)
			command(t, c, 0, "resume", route)
			c.AwaitIdle(route)
			up.WantEachOnce(append(old, pending...)...)
		})
	}
}

const seenSite = "hookguard_seen /seen {\ntoken " + workflowToken + "\n}\n"

func wantSeen(t *testing.T, c *kit.Caddy, duplicate string) {
	t.Helper()
	require.Contains(t, c.Post("/seen", `{"key":"k"}`, withToken).Body, `"duplicate":`+duplicate)
}

func TestAFileWithOnlySeenKeysMovesToo(t *testing.T) {
	t.Parallel()
	c := kit.StartCaddy(t, kit.Config{App: "store file elsewhere.db", Site: seenSite})
	wantSeen(t, c, "false")
	c.Configure(kit.Config{App: kit.StartRedis(t).Store().Line, Site: seenSite})
	c.Restart()
	wantSeen(t, c, "true")
	awaitMove(t, c)
	wantSeen(t, c, "true")
}

func TestSeenKeysAndPausesHoldWhileAnAttemptHoldsUpTheMove(t *testing.T) {
	t.Parallel()
	slow, finish := kit.Hold(kit.Reply(http.StatusOK, ""))
	up := kit.StartUpstream(t, slow, kit.Reply(http.StatusOK, ""))
	settings := config(kit.Store{}, up, "wait 0")
	settings.Site += seenSite
	c := kit.StartCaddy(t, settings)
	wantSeen(t, c, "false")
	bodies := append(enqueue(t, c, 1), kit.Payload("during"))
	up.AwaitHits(1)
	command(t, c, 0, "pause", route)

	settings.App = kit.StartRedis(t).Store().Line
	c.Configure(settings)
	c.Reload()
	wantSeen(t, c, "true")
	id := c.Post(hook, bodies[1]).Ack(t).ID
	assert.Regexp(t, `n8n +paused(?s:.*)being moved`, command(t, c, 0, "status"))
	assert.Contains(t, command(t, c, 0, "doctor"), "being moved")
	require.Equal(t, "pending", c.Event(id).State)

	// A reload starts the move anew, which must not bring the pause back.
	command(t, c, 0, "resume", route)
	c.Reload()
	finish()
	awaitMove(t, c)
	assert.NotRegexp(t, "paused|being moved", command(t, c, 0, "status"))
	c.AwaitIdle(route)
	up.WantEachOnce(bodies...)
}
