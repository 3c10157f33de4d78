package acceptance

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestLostReplyToTheClaim(t *testing.T) {
	t.Parallel()
	proxy := kit.StartRedisProxy(t, kit.StartRedis(t))
	up := kit.StartUpstream(t)
	c := guard(t, kit.Store{Line: "store redis " + proxy.URL()}, up, longWait)

	body := kit.Payload("lost-reply")
	proxy.LoseReplyTo(body)
	c.Post(hook, body).Want(t, http.StatusOK, "delivered")
	if proxy.Lost() != 1 {
		t.Fatal("the proxy never saw the claim")
	}
	c.AwaitIdle(route)
	up.WantEachOnce(body)
}

func TestRedisIsDownAtStartAndLaterRestartsEmpty(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedis(t)
	redis.Kill()
	up := kit.StartUpstream(t)
	c := guard(t, redis.Store(), up, longWait, quickRetry)

	for _, id := range []string{"at start", "later"} {
		body := kit.Payload(id)
		before := len(up.Hits())
		wantRefused(t, c.Post(hook, body))
		up.WantHits(before)

		// The retry shows that the background workers came back too.
		up.Script(workflowError, kit.Reply(http.StatusOK, "ok"))
		redis.Start()
		kit.Eventually(t, "events are taken again", func() bool { return c.Post(hook, body).OK() })
		c.AwaitIdle(route)
		up.WantHits(before + 2)
		redis.Kill()
	}
}

func TestHungRedisRefusesAndTheResendRunsOnce(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedis(t)
	up := kit.StartUpstream(t)
	c := guard(t, withLease(redis.Store(), "2s"), up, longWait, quickRetry)
	c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")

	redis.Signal(syscall.SIGSTOP)
	wantRefused(t, c.Post(hook, kit.Payload("2")))
	redis.Signal(syscall.SIGCONT)
	kit.Eventually(t, "the resend is taken", func() bool { return c.Post(hook, kit.Payload("2")).OK() })
	c.AwaitIdle(route)
	up.WantEachOnce(kit.Payload("1"), kit.Payload("2"))
}

func TestFullRedisRefusesAndStillDrains(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedis(t, "--maxmemory-policy", "noeviction")
	up := kit.NewUpstream(t)
	c := guard(t, redis.Store(), up, "wait 0", quickRetry)
	bodies := enqueue(t, c, 20)

	if err := redis.Client().ConfigSet(t.Context(), "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	wantRefused(t, c.Post(hook, kit.Payload("extra")))
	up.Up()
	c.AwaitIdle(route)
	up.WantEachOnce(bodies...)
}

func TestRedisInClusterMode(t *testing.T) {
	t.Parallel()
	redis := kit.StartRedisCluster(t)
	up := kit.StartUpstream(t, workflowError)
	c := guard(t, redis.Store(), up, longWait, "retry {\nattempts 2\nbase 50ms\n}")

	replayed := c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "dead").Ack(t).ID
	discarded := c.Post(hook, kit.Payload("2")).Want(t, http.StatusAccepted, "dead").Ack(t).ID
	if dead := c.Events(route, "dead"); len(dead) != 2 {
		t.Errorf("dead letters: %+v, want two", dead)
	}
	up.Script()
	for _, answer := range []kit.Answer{c.Replay(replayed), c.Discard(discarded)} {
		if !answer.OK() {
			t.Errorf("the admin API answered %v", answer)
		}
	}
	c.AwaitState(replayed, "delivered")
	c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "duplicate")
	c.Post(hook, `{"webhookId":"1","other":true}`).Want(t, http.StatusAccepted, "conflict")
	up.WantHits(5)

	stats, err := redis.Client().Info(t.Context(), "errorstats").Result()
	if err != nil || strings.Contains(stats, "CROSSSLOT") {
		t.Errorf("Redis counted: %s (%v)", stats, err)
	}
}
