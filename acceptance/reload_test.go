package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestReloadsAndValidationsUnderLoad(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, func(http.ResponseWriter, *http.Request) { time.Sleep(300 * time.Millisecond) })
		c := guard(t, store, up, longWait)
		c.Post(hook, kit.Payload("first")).Want(t, http.StatusOK, "delivered")
		goroutines, files := c.Metric("go_goroutines"), c.Metric("process_open_fds")

		stop := startLoad(t, c)
		const reloads = 20
		for n := 1; n <= reloads; n++ {
			up.AwaitHits(len(up.Hits()) + 1)
			// Every other configuration answers before the upstream does.
			wait := []string{"wait 100ms", longWait}[n%2]
			c.Configure(config(store, up, wait, quickRetry, fmt.Sprintf("max_body %dKiB", 100-n)))
			if n%5 == 0 {
				if err := c.Validate(); err != nil {
					t.Error(err)
				}
			}
			c.Reload()
		}
		bodies := stop()
		c.AwaitIdle(route)
		up.WantEachOnce(append(bodies, kit.Payload("first"))...)

		const lastLimit = (100 - reloads) << 10
		wantProblem(t, c.Post(hook, strings.Repeat(" ", lastLimit+1), askFirst), http.StatusRequestEntityTooLarge, fmt.Sprint(lastLimit))

		t.Logf("%d events; %d upstream connections; files %v, then %v; goroutines %v, then %v", len(bodies),
			up.Conns(), files, c.Metric("process_open_fds"), goroutines, c.Metric("go_goroutines"))
		// A last reload retires the connections that the load left idle.
		c.Reload()
		// The margins are smaller than a leak of one for each reload.
		kit.Eventually(t, "the old configurations' connections are closed", func() bool {
			return up.Conns() < reloads/2 && c.Metric("process_open_fds") < files+reloads/2
		})
		kit.Eventually(t, "the old configurations' goroutines have ended", func() bool {
			return c.Metric("go_goroutines") < goroutines+reloads/2
		})
	})
}

// startLoad sends events, each twice, until stop is called. That returns their bodies.
func startLoad(t *testing.T, c *kit.Caddy) (stop func() []string) {
	var (
		senders sync.WaitGroup
		mu      sync.Mutex
		bodies  []string
	)
	done := make(chan struct{})
	for sender := range 3 {
		senders.Go(func() {
			for n := 0; ; n++ {
				body := kit.Payload(fmt.Sprint(sender, "-", n))
				mu.Lock()
				bodies = append(bodies, body)
				mu.Unlock()
				for range 2 {
					if answer, err := postPastReload(c, body); err != nil || !answer.OK() {
						t.Errorf("%s got %v, %v", body, answer, err)
					}
				}
				select {
				case <-done:
					return
				case <-time.After(50 * time.Millisecond):
				}
			}
		})
	}
	stop = sync.OnceValue(func() []string {
		close(done)
		senders.Wait()
		return bodies
	})
	t.Cleanup(func() { stop() })
	return stop
}

// postPastReload resends if there is no answer at all: when Caddy swaps its
// listeners, it can drop a connection that it hasn't read from yet.
func postPastReload(c *kit.Caddy, body string) (answer kit.Answer, err error) {
	for range 3 {
		if answer, err = kit.Try(c.Request(http.MethodPost, hook, body)); err == nil {
			break
		}
	}
	return answer, err
}

func TestReloadNeitherWaitsForNorCutsAnAttempt(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusOK, "ok"))
		up := kit.StartUpstream(t, slow)
		const lease = 2 * time.Second
		c := guard(t, withLease(store, lease.String()), up, "wait 0", quickRetry)
		id := c.Post(hook, kit.Payload("1")).Ack(t).ID
		up.AwaitHits(1)

		c.Reload()
		time.AfterFunc(2*lease, finish)
		if event := c.AwaitState(id, "delivered"); len(event.Attempts) != 1 {
			t.Errorf("attempts: %+v, want one", event.Attempts)
		}
		up.WantHits(1)
	})
}

func TestReloadSendsTheBacklogToTheNewUpstream(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		c := guard(t, store, kit.NewUpstream(t), "wait 0", quickRetry)
		bodies := enqueue(t, c, 10)

		up := kit.StartUpstream(t)
		c.Configure(config(store, up, "wait 0", quickRetry))
		c.Reload()
		c.AwaitIdle(route)
		up.WantEachOnce(bodies...)
	})
}

func TestTwoSitesKeepCountingAfterAReload(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		second := kit.Loopback(kit.FreePort(t))
		c := kit.StartCaddy(t, kit.Config{
			App:   store.Line,
			Site:  directive("one", "to "+up.Addr, longWait),
			Extra: kit.Site(second, directive("two", "to "+up.Addr, longWait)),
		})
		sendToBoth := func(id string) {
			for name, addr := range map[string]string{"one": c.Addr, "two": second} {
				count := func() float64 {
					return c.Metric("caddy_hookguard_requests_total", `route="`+name+`"`, `result="delivered"`)
				}
				before := count()
				kit.Send(t, kit.NewRequest(t, http.MethodPost, "http://"+addr+hook, kit.Payload(id))).Want(t, http.StatusOK, "delivered")
				kit.Eventually(t, "route "+name+" counts the request", func() bool { return count() == before+1 })
			}
		}
		sendToBoth("before")
		c.Reload()
		sendToBoth("after")
		up.WantHits(4)
	})
}
