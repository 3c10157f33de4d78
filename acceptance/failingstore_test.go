package acceptance

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReloadBackToTheFileWorksWhileRedisIsDead(t *testing.T) {
	t.Parallel()
	slow, finish := kit.Hold(kit.Reply(http.StatusOK, ""))
	redis, up := kit.StartRedis(t), kit.StartUpstream(t, slow, kit.Reply(http.StatusOK, ""))
	c := guard(t, kit.Store{}, up, "wait 0")
	c.Configure(config(redis.Store(), up, "wait 0"))
	c.Reload()
	awaitMove(t, c)
	bodies := append(enqueue(t, c, 1), kit.Payload("on the file"))
	up.AwaitHits(1)
	redis.Kill()
	finish()
	kit.Eventually(t, "the result can't be stored", func() bool { return strings.Contains(c.Logs(), "can't store an event's progress") })

	c.Configure(config(kit.Store{}, up, "wait 0"))
	c.Reload()
	c.Post(hook, bodies[1]).Want(t, http.StatusAccepted, "queued")
	c.AwaitIdle(route)
	up.WantEachOnce(bodies...)
}

func TestLargeEventsDrainOverASlowLink(t *testing.T) {
	t.Parallel()
	proxy, up := kit.StartRedisProxy(t, kit.StartRedis(t)), kit.StartUpstream(t)
	c := guard(t, kit.Store{Line: "store redis " + proxy.URL()}, up)
	command(t, c, 0, "pause", route)
	var bodies []string
	for i := range 20 {
		bodies = append(bodies, fmt.Sprintf("%d %s", i, strings.Repeat("x", 1<<20)))
		c.Post(hook, bodies[i]).Want(t, http.StatusAccepted, "queued")
	}
	proxy.Throttle(5 << 20)
	command(t, c, 0, "resume", route)
	c.AwaitIdle(route)
	up.WantEachOnce(bodies...)
}

func TestALostShardSilencesNoCondition(t *testing.T) {
	t.Parallel()
	// Each shard has one of the routes. One of them also has the list of routes, and one the alerts.
	names := []string{"b", "c", "a"}
	for shard, lost := range names {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			cluster, ch, up := kit.StartCluster(t), startChannel(t), kit.NewUpstream(t)
			settings := kit.Config{App: lines(cluster.Store().Line, ch.line(), "alert_when {\nfor 0\n}")}
			for _, name := range names {
				settings.Site += fmt.Sprintf("hookguard /%s %[1]s {\nto %s\nwait 0\nbreaker {\nthreshold 1\n}\n}\n", name, up.Addr)
			}
			c := kit.StartCaddy(t, settings)
			if shard == 1 {
				cluster.Shards[shard].Signal(syscall.SIGSTOP)
			} else {
				cluster.Shards[shard].Kill()
			}
			for _, name := range names {
				want := `"route":"` + name + `","cause":"breaker_open"`
				if name == lost {
					want = `"route":"` + name + `","cause":"store_unreachable"`
				} else {
					kit.Eventually(t, name+" takes an event", func() bool { return c.Post("/"+name, kit.Payload("1")).OK() })
				}
				defer kit.Within(t, 2*kit.Patience, "an alert has "+want, func() bool {
					return slices.ContainsFunc(ch.Hits(), func(hit kit.Hit) bool { return strings.Contains(hit.Body, want) })
				})
			}
		})
	}
}

func TestNoBodyOrCredentialStaysInAFileThatWasEmptied(t *testing.T) {
	t.Parallel()
	redis, up := kit.StartRedis(t), kit.StartUpstream(t)
	c := guard(t, kit.Store{}, up, "wait 0")
	send := func(name string) {
		for i := range 20 {
			require.True(t, c.Post(hook, fmt.Sprint(name, " private body ", i), "Authorization: private token").OK())
		}
	}
	isClean := func(name string) bool {
		file, err := os.ReadFile(dataFile(c, name))
		require.NoError(t, err)
		return !bytes.Contains(file, []byte("private"))
	}
	send("moved")
	c.Configure(config(redis.Store(), up, "wait 0", "on_store_error spool"))
	c.Reload()
	awaitMove(t, c)
	require.True(t, isClean("events.db"))

	redis.Kill()
	send("spooled")
	require.False(t, isClean("spool.db"))
	redis.Start()
	awaitSpoolEmpty(t, c)
	kit.Eventually(t, "the spool is clean", func() bool { return isClean("spool.db") })
}

func TestStoredRepliesHaveALimit(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		reply := strings.Repeat("r", 60<<10)
		up := kit.StartUpstream(t, kit.Reply(http.StatusOK, reply))
		c := guard(t, store, up, longWait)
		const events = 400
		for i := range events {
			c.Post(hook, kit.Payload(fmt.Sprint(i))).Want(t, http.StatusOK, "delivered")
		}
		c.AwaitIdle(route)
		c.Post(hook, kit.Payload("0")).Want(t, http.StatusAccepted, "duplicate")
		assert.True(t, c.Post(hook, kit.Payload(fmt.Sprint(events-1))).Want(t, http.StatusOK, "duplicate").Body == reply)
		assert.InDelta(t, 16<<20-32<<10, c.Metric("caddy_hookguard_reply_bytes"), 32<<10)
		assert.Regexp(t, `"reply_bytes":16\d{6},`, c.Admin(http.MethodGet, "/hookguard/routes", "").Body)
		up.WantHits(events)
	})
}

func TestADeadLetterWhoseCopyRanIsNotReplayedAfterTheWindow(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusForbidden, ""), kit.Reply(http.StatusOK, ""))
		c := guard(t, store, up, "wait 0", "window 50ms", "history 0")
		dead := c.Post(hook, kit.Payload("1")).Ack(t).ID
		c.AwaitState(dead, "dead")
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "queued")
		c.AwaitIdle(route)
		// Another key, which was delivered later, shows when the window has passed.
		c.Post(hook, kit.Payload("2"))
		kit.Eventually(t, "the window has passed", func() bool { return c.Post(hook, kit.Payload("2")).Status() == "queued" })
		c.AwaitIdle(route)

		wantProblem(t, c.Replay(dead), http.StatusConflict, "has run")
		assert.Contains(t, command(t, c, 2, "replay", "--all", "--force"), "1 skipped")
		up.WantHits(4)
		command(t, c, 0, "replay", "--force", dead)
		up.AwaitHits(5)
	})
}

func TestAHangingOnFailureHoldsUpNoAlert(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		hang, _ := kit.Hold(nil)
		ch, handler, up := startChannel(t), kit.StartUpstream(t, hang), kit.StartUpstream(t, kit.Reply(http.StatusBadRequest, ""))
		store.Line = lines(store.Line, ch.line(), "alert_interval 1s")
		c := guard(t, store, up, "wait 0", "timeout 10m", "on_failure {\nreverse_proxy "+handler.Addr+"\n}")
		const failures = 40
		enqueue(t, c, failures)
		kit.Eventually(t, "every failure is counted in an alert", func() bool {
			counted := 0
			for _, message := range ch.messages(route) {
				counted += message.Count
			}
			return counted == failures
		})
		handler.AwaitHits(32)
	})
}
