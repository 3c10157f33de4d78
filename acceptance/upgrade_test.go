package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestEverythingIsHeldForAnUpgradeAndDrainsGently(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		const each, rate = 10, 5
		held, release := kit.Hold(kit.Reply(http.StatusOK, "ok"))
		up, ch := kit.StartUpstream(t, held), startChannel(t)
		settings := kit.Config{
			App:  store.Line + ch.line() + "\n" + noGrouping,
			Site: namedRoute("a", up) + namedRoute("b", up) + namedRoute("broken", up),
		}
		c := kit.StartCaddy(t, settings)
		other := c
		if store.Redis != nil {
			other = kit.StartCaddy(t, settings)
		}
		postTo(t, c, "a", "in flight")
		up.AwaitHits(1)
		command(t, c, 0, "pause", "broken")
		assert.Regexp(t, `(?s)broken is paused\nIt was paused already.*a is paused until`, command(t, c, 0, "pause", "--all", "--for", "10m", "--rate", fmt.Sprint(rate), "--note", "n8n upgrade", "--who", "pat"))
		assert.Contains(t, command(t, other, 2, "status", "--wait", "--timeout", "300ms"), "still at work: a")
		release()
		assert.Regexp(t, `b: paused by pat until .*: n8n upgrade`, command(t, other, 0, "status", "--wait"))
		postTo(t, c, "broken", "k")
		for i := range each {
			postTo(t, c, "a", fmt.Sprint("a", i))
			postTo(t, other, "b", fmt.Sprint("b", i))
		}
		up.WantHits(1)

		// The pause and its rate outlast a crash, and a change of its time.
		c.Kill()
		c.Start()
		began := time.Now()
		command(t, c, 0, "pause", "--all", "--for", "2s")
		up.AwaitHits(2)
		assert.Regexp(t, `a +running +closed +0 +0 .*\nb +running +closed +0 +0 .*\nbroken +paused +closed +1 `, command(t, other, 0, "status", "--wait"))
		// Only a lower bound, which no load can break: each route starts one at once, and then has half of the rate.
		assert.GreaterOrEqual(t, up.WantHits(1 + 2*each)[2*each].At.Sub(began), 2*time.Second+(2*each-4)*time.Second/rate)
		ch.awaitText(`"cause":"drained".*all 2 routes`)
		kit.Eventually(t, "the rate is lifted", func() bool { return !strings.Contains(api(t, c, http.MethodGet, "/routes", "").Body, "drain") })
		assert.Regexp(t, `resume +timer +route b .*5 a second`, command(t, c, 0, "decisions", "--route", "b"))
		assert.Regexp(t, `pause +pat +route a .*until .*: n8n upgrade`, command(t, c, 0, "decisions", "--action", "pause"))

		command(t, c, 0, "resume", "broken", "--rate", "60/m")
		ch.awaitText(`Route broken: the backlog is gone`)
		assert.Equal(t, 1, strings.Count(ch.heard(), `"title":"The backlog is gone`))
		for _, args := range [][]string{{"pause"}, {"pause", "a", "--all"}, {"pause", "a", "--for", "soon"}, {"pause", "a", "--for", ""}, {"pause", "a", "--rate", "5"}, {"resume", "a", "--rate", "0"}, {"pause", "--all", "--path", "/a"}} {
			command(t, c, 1, args...)
		}
		command(t, c, 4, "pause", "a", "acne", "--for", "1h")
		command(t, c, 0, "status", "--check")
	})
}

func TestDoctorChecksTheFileThatItIsGiven(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait)
		c.Post(hook, kit.Payload("k")).Want(t, http.StatusOK, "delivered")
		doctor := func(code int, settings kit.Config) string {
			c.Configure(settings)
			return command(t, c, code, "doctor", "--config", "Caddyfile")
		}
		assert.Regexp(t, `ok +store(?s).*ok +upstream of n8n`, doctor(0, config(store, up)))
		wrongPort := config(kit.Store{Line: "store redis redis://" + kit.NewUpstream(t).Addr}, up)
		assert.Regexp(t, `failing +store .*refused.*\n +Fix: .*port`, doctor(2, wrongPort))
		assert.Regexp(t, `ok +store`, command(t, c, 0, "doctor", "--config", "Caddyfile", "--address", c.AdminAddr))
		assert.Regexp(t, `failing +upstream of n8n`, doctor(2, config(store, kit.NewUpstream(t))))
		assert.Regexp(t, `failing +store .*not a directory`, doctor(2, config(kit.Store{Line: "store file " + filepath.Join(c.Dir, "Caddyfile", "events.db")}, up)))
		assert.Contains(t, doctor(1, config(store, up, "provider stripe {env.NEVER_SET}")), "NEVER_SET")
		if store.Redis != nil {
			assert.Contains(t, doctor(0, config(kit.Store{Line: "store redis " + store.Redis.URL() + " {\nprefix typo:\n}"}, up)), "is empty")
			kit.Eventually(t, "the running instance is listed", func() bool { return strings.Contains(command(t, c, 0, "status"), "instance ") })
			assert.Regexp(t, `warning +route n8n +has key json:id, and .* has key json:webhookId`, doctor(0, config(store, up, "key json:id")))
		}

		left, err := filepath.Glob(filepath.Join(c.Dir, "data", "caddy", "hookguard", ".hookguard-doctor-*"))
		require.NoError(t, err)
		assert.Empty(t, left)
		host, err := os.Hostname()
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(command(t, c, 0, "status"), fmt.Sprintf("instance %s (pid %d)", host, c.Pid())))
		c.Post(hook, kit.Payload("k")).Want(t, http.StatusOK, "duplicate")
	})
}

func TestInstancesThatIdentifyEventsDifferentlyAlert(t *testing.T) {
	t.Parallel()
	up, ch, store := kit.StartUpstream(t), startChannel(t), kit.StartRedis(t).Store()
	store.Line += ch.line() + "\nalert_when {\nfor 0\n}"
	first, second := guard(t, store, up), guard(t, store, up, "key json:id", "concurrency 3")
	instances := func() int64 { return gjson.Get(api(t, first, http.MethodGet, "/routes", "").Body, "instances.#").Int() }
	ch.awaitText(`"cause":"instances_differ".*has key json:webhookId, then header:Idempotency-Key`)
	assert.EqualValues(t, 2, instances())
	assert.Regexp(t, fmt.Sprintf(`identify its events differently.*\(pid %d\) has key json:id`, second.Pid()), command(t, first, 2, "status", "--check"))
	assert.Regexp(t, `failing +route n8n .*key json:id`, command(t, second, 2, "doctor", "--quiet"))

	second.Configure(config(store, up, "concurrency 3"))
	second.Reload()
	ch.awaitText(`"cause":"instances_differ".*"resolved":true`)
	second.Stop()
	assert.EqualValues(t, 1, instances())
	command(t, first, 0, "status", "--check")
}
