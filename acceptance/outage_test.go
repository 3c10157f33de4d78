package acceptance

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

var outage = flag.Duration("outage", 2*time.Second, "how long Redis is stopped in the spool's test")

func durableRedis(t *testing.T, more ...string) *kit.Redis {
	return kit.StartRedis(t, append([]string{"--appendonly", "yes", "--appendfsync", "always"}, more...)...)
}

func awaitSpoolEmpty(t *testing.T, c *kit.Caddy) {
	kit.Eventually(t, "the spool is empty", func() bool {
		routes := c.Admin(http.MethodGet, "/hookguard/routes", "")
		return routes.OK() && strings.Count(routes.Body, `"spooled":0`) == strings.Count(routes.Body, `"spooled"`)
	})
	c.AwaitIdle(route)
}

func TestTheSpoolBridgesAnOutage(t *testing.T) {
	t.Parallel()
	redis, up := durableRedis(t), kit.StartUpstream(t)
	c := guard(t, redis.Store(), up, "on_store_error spool", longWait)
	bodies := []string{kit.Payload("older")}
	c.Post(hook, bodies[0]).Want(t, http.StatusOK, "delivered")

	redis.Kill()
	for ends := time.Now().Add(*outage); time.Now().Before(ends); {
		bodies = append(bodies, kit.Payload(fmt.Sprint(len(bodies))))
		c.Post(hook, bodies[len(bodies)-1]).Want(t, http.StatusAccepted, "queued")
		c.Post(hook, bodies[len(bodies)-1]).Want(t, http.StatusAccepted, "duplicate")
		require.True(t, c.Post(hook, bodies[0]).OK())
	}
	bodies = append(bodies, "no key")
	require.True(t, c.Post(hook, "no key").OK())
	require.True(t, c.Post(hook, `{"webhookId":"older","changed":true}`).OK())

	// Neither a crash nor giving up the option strands what is spooled.
	c.Kill()
	c.Configure(config(redis.Store(), up))
	c.Start()
	redis.Start()
	awaitSpoolEmpty(t, c)
	up.WantEachOnce(bodies...)
	require.Len(t, c.Events(route, "dead"), 1)
	t.Logf("%d events over %s", len(bodies)-1, *outage)
}

func TestEveryKindOfSickRedisIsAStoreError(t *testing.T) {
	t.Parallel()
	do := func(args ...any) func(*testing.T, *kit.Redis) {
		return func(t *testing.T, r *kit.Redis) { require.NoError(t, r.Client().Do(t.Context(), args...).Err()) }
	}
	for name, fault := range map[string]struct{ begin, end func(*testing.T, *kit.Redis) }{
		"full":      {do("CONFIG", "SET", "maxmemory", 1), do("CONFIG", "SET", "maxmemory", 0)},
		"read-only": {func(t *testing.T, r *kit.Redis) { do("REPLICAOF", "127.0.0.1", kit.FreePort(t))(t, r) }, do("REPLICAOF", "NO", "ONE")},
		"silent":    {func(_ *testing.T, r *kit.Redis) { r.Signal(syscall.SIGSTOP) }, func(_ *testing.T, r *kit.Redis) { r.Signal(syscall.SIGCONT) }},
		"loading":   {func(_ *testing.T, r *kit.Redis) { r.RestartSlowly() }, func(_ *testing.T, r *kit.Redis) { r.FinishLoading() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, up := kit.StartRedis(t), kit.StartUpstream(t)
			settings := config(redis.Store(), up, "on_store_error spool")
			settings.Site += "hookguard /strict strict {\nto " + kit.StartUpstream(t).Addr + "\n}"
			c := kit.StartCaddy(t, settings)
			bodies := []string{kit.Payload("before"), kit.Payload("during"), "no key"}
			c.Post(hook, bodies[0])
			c.AwaitIdle(route)
			fault.begin(t, redis)
			wantRefused(t, c.Post("/strict", bodies[1]))
			if name == "silent" {
				// The spool has little time left, so on a busy machine a sender may have to try again. That takes a key.
				bodies = bodies[:2]
				kit.Eventually(t, "the event is spooled", func() bool { return c.Post(hook, bodies[1]).Code == http.StatusAccepted })
			} else {
				for _, body := range bodies[1:] {
					c.Post(hook, body).Want(t, http.StatusAccepted, "queued")
				}
			}
			assert.EqualValues(t, len(bodies)-1, c.Metric("caddy_hookguard_spooled"))
			if name == "read-only" {
				kit.Eventually(t, "the store counts as down", func() bool { return c.Metric("caddy_hookguard_store_up") == 0 })
				kit.Eventually(t, "status says so", func() bool {
					out, _, err := c.Run("hookguard", "status", "--check")
					return err != nil && strings.Contains(out, "The store is failing")
				})
				assert.Regexp(t, `(?m)^n8n .* 2 +0$`, command(t, c, 0, "status"))
			}
			fault.end(t, redis)
			kit.Eventually(t, "the store counts as up", func() bool { return c.Metric("caddy_hookguard_store_up") == 1 })
			awaitSpoolEmpty(t, c)
			up.WantEachOnce(bodies...)
		})
	}
}

func TestAFileThatCannotGrowRefusesEventsAndLosesNone(t *testing.T) {
	t.Parallel()
	up, c := kit.NewUpstream(t), kit.NewCaddy(t)
	c.Binary = filepath.Join(c.Dir, "limited")
	script := "#!/bin/sh\nulimit -f 2048\nexec " + strconv.Quote(kit.Binary(t)) + ` "$@"`
	require.NoError(t, os.WriteFile(c.Binary+".sh", []byte(script), 0o600))
	// A file that this process wrote can't be run while a child forked meanwhile has it open.
	require.NoError(t, exec.Command("install", c.Binary+".sh", c.Binary).Run())
	c.Configure(config(kit.Store{}, up, "wait 0", quickRetry))
	c.Start()
	var accepted []string
	for i := range 100 {
		body := fmt.Sprintf(`{"webhookId":%d,"pad":%q}`, i, strings.Repeat("x", 100<<10))
		if answer := c.Post(hook, body); !answer.OK() {
			wantRefused(t, answer)
			break
		}
		accepted = append(accepted, body)
	}
	require.NotEmpty(t, accepted)
	require.Less(t, len(accepted), 100)
	c.Kill()
	c.Binary = kit.Binary(t)
	up.Up()
	c.Start()
	c.AwaitIdle(route)
	up.WantEachOnce(accepted...)
}

func TestNoReplicaMeansNoAcknowledgementAndNoAttempt(t *testing.T) {
	t.Parallel()
	master, up := kit.StartRedis(t, "--repl-diskless-sync-delay", "0"), kit.StartUpstream(t)
	c := guard(t, kit.Store{Line: "store redis " + master.URL() + " {\nwait_replicas 1\n}\n"}, up, longWait)
	for range 2 {
		wantRefused(t, c.Post(hook, kit.Payload("1")))
	}
	up.WantHits(0)
	_, port, _ := strings.Cut(master.Addr, ":")
	kit.StartRedis(t, "--replicaof", "127.0.0.1", port)
	kit.Eventually(t, "the event is taken", func() bool { return c.Post(hook, kit.Payload("1")).OK() })
	c.AwaitIdle(route)
	up.WantHits(1)
}
