package acceptance

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// crowd is an upstream that takes a while, and notes how many requests it has had at once.
// It answers none until it has had quorum.
type crowd struct {
	quorum    int32
	now, most atomic.Int32
}

func (c *crowd) serve(_ http.ResponseWriter, r *http.Request) {
	n := c.now.Add(1)
	defer c.now.Add(-1)
	for most := c.most.Load(); n > most && !c.most.CompareAndSwap(most, n); {
		most = c.most.Load()
	}
	for done := false; !done; done = c.most.Load() >= c.quorum || r.Context().Err() != nil {
		time.Sleep(40 * time.Millisecond)
	}
}

func TestThreeInstancesOnAClusterShareConcurrencyAndRate(t *testing.T) {
	t.Parallel()
	const events, perSecond = 90, 30
	cluster, busy := kit.StartCluster(t), &crowd{quorum: 3}
	limited, paced, stuck := kit.StartUpstream(t, busy.serve), kit.StartUpstream(t), kit.NewUpstream(t)
	settings := kit.Config{App: cluster.Store().Line, Site: fmt.Sprintf(
		"hookguard /a a {\nto %s\nwait 0\nconcurrency 3\n}\nhookguard /b b {\nto %s\nwait 0\nrate %d/s\n}\nhookguard /c c {\nto %s\nwait 0\n}",
		limited.Addr, paced.Addr, perSecond, stuck.Addr)}
	instances := []*kit.Caddy{kit.StartCaddy(t, settings), kit.StartCaddy(t, settings), kit.StartCaddy(t, settings)}

	var (
		bodies  []string
		senders sync.WaitGroup
	)
	for i := range events {
		bodies = append(bodies, kit.Payload(fmt.Sprint(i)))
	}
	began := time.Now()
	for _, c := range instances {
		for _, path := range []string{"/a", "/b", "/c"} {
			senders.Go(func() {
				for _, body := range bodies {
					answer, err := kit.Try(c.Request(http.MethodPost, path, body))
					assert.True(t, err == nil && answer.OK(), "%v, %v", answer, err)
				}
			})
		}
	}
	senders.Wait()
	instances[0].AwaitIdle("a")
	instances[0].AwaitIdle("b")
	limited.WantEachOnce(bodies...)
	paced.WantEachOnce(bodies...)
	assert.EqualValues(t, 3, busy.most.Load())
	// However late the machine runs, the nth attempt can't come before its turn.
	for n, hit := range paced.Hits() {
		require.GreaterOrEqual(t, hit.At.Sub(began), time.Duration(n)*(time.Second/perSecond).Truncate(time.Microsecond))
	}
	assert.Equal(t, events, instances[1].Route("c").Pending, "a route that is stuck holds up no other")
	for _, shard := range cluster.Shards {
		assert.NotZero(t, shard.Client().DBSize(t.Context()).Val(), "routes spread over shards")
	}
}

func TestThrottlingOpensTheBreakerUntilItsCooldownEnds(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		const cooldown = 3 * time.Second
		var gate sync.WaitGroup
		gate.Add(5)
		throttle := func(w http.ResponseWriter, r *http.Request) {
			gate.Done()
			gate.Wait()
			kit.Reply(http.StatusTooManyRequests, "", "Retry-After: 5")(w, r)
		}
		probe, release := kit.Hold(kit.Reply(http.StatusOK, ""))
		up := kit.StartUpstream(t, throttle, throttle, throttle, throttle, throttle, probe, kit.Reply(http.StatusOK, ""))
		settings := config(store, up, "wait 0", "breaker {\ncooldown "+cooldown.String()+"\n}")
		c := kit.StartCaddy(t, settings)
		other := c
		if store.Redis != nil {
			other = kit.StartCaddy(t, settings)
		}
		enqueue(t, c, 5)
		kit.Eventually(t, "the breaker opens", func() bool { return other.Metric("caddy_hookguard_breaker_open") == 1 })
		for i := range 20 {
			other.Post(hook, kit.Payload(fmt.Sprint("later-", i)))
		}
		hits := up.AwaitHits(6)
		assert.GreaterOrEqual(t, hits[5].At.Sub(hits[4].At), cooldown)
		assert.Equal(t, 25, c.Route(route).Pending)
		up.WantHits(6)
		release()
		c.AwaitIdle(route)
		up.WantHits(30)
		assert.Zero(t, c.Route(route).Dead)
	})
}

func TestAnExitLeavesNoLease(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, new(crowd).serve)
		c := guard(t, withLease(store, "1h"), up, "wait 0", "concurrency 4", "retry {\nat_most_once\n}")
		command(t, c, 0, "pause", route)
		bodies := enqueue(t, c, 100)
		c.Admin(http.MethodPost, "/hookguard/routes/"+route+"/resume", "")
		up.AwaitHits(5)
		c.Restart()
		c.AwaitIdle(route)
		up.WantEachOnce(bodies...)
		assert.Zero(t, c.Route(route).Dead)
	})
}
