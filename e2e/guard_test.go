//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestEventsSentTwiceRunOnce(t *testing.T) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, _ *n8nServer, sink sink) {
		ids := eventIDs(t, 20)
		var senders sync.WaitGroup
		for i, id := range ids {
			senders.Go(func() {
				// Half of the copies race their original, and half follow its answer.
				if i%2 == 0 {
					senders.Go(func() { send(t, c, id) })
				} else {
					send(t, c, id)
				}
				send(t, c, id)
			})
		}
		senders.Wait()
		awaitDrained(t, c)
		sink.WantEachRanOnce(ids)
	})
}

func TestEventsSentAcrossARestartAllComplete(t *testing.T) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, n8n *n8nServer, sink sink) {
		ids := eventIDs(t, 60)
		var senders sync.WaitGroup
		defer senders.Wait()
		senders.Go(func() {
			pace := time.Tick(500 * time.Millisecond)
			for _, id := range ids {
				senders.Go(func() { send(t, c, id) })
				<-pace
			}
		})

		kit.Eventually(t, "ten events complete", func() bool { return len(sink.Runs("/after")) >= 10 })
		n8n.Stop(t)
		n8n.Start(t)
		senders.Wait()
		n8n.AwaitServing(t)
		awaitDrained(t, c)
		sink.WantEachRanOnce(ids)

		attempts := map[string]float64{}
		for _, outcome := range []string{"delivered", "unavailable", "unrouted", "failed", "rejected"} {
			attempts[outcome] = c.Metric("caddy_hookguard_attempts_total", `outcome="`+outcome+`"`)
		}
		t.Logf("attempts: %v", attempts)
		if attempts["unavailable"] == 0 {
			t.Error("no event met the restart")
		}
	})
}

func TestRunThatEndsWithNoItemIsDelivered(t *testing.T) {
	beforeN8n(t, func(t *testing.T, c *kit.Caddy, n8n *n8nServer, sink sink) {
		direct := kit.Send(t, kit.NewRequest(t, http.MethodPost, "http://"+n8n.Addr+"/webhook/noitem", kit.Payload("direct")))
		if direct.Code != http.StatusInternalServerError || !strings.Contains(direct.Body, "No item") {
			t.Fatalf("n8n itself answered %v, not its misleading 500", direct)
		}

		ids := eventIDs(t, 1)
		c.Post("/webhook/noitem", kit.Payload(ids[0])).Want(t, http.StatusOK, "delivered")
		c.Post("/webhook/noitem", kit.Payload(ids[0])).Want(t, http.StatusOK, "duplicate")
		awaitDrained(t, c)
		sink.WantEachRanOnce(ids)
		for _, execution := range sink.Runs("/after")[ids[0]] {
			kit.Eventually(t, "n8n calls the run a success", func() bool { return n8n.Execution(t, execution).Status == "success" })
		}
	})
}

func eventIDs(t *testing.T, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(t.Name(), "-", i)
	}
	return ids
}

// send posts an event once, as a sender that never retries, and expects a 2xx.
func send(t *testing.T, c *kit.Caddy, id string) {
	answer, err := kit.Try(c.Request(http.MethodPost, "/webhook/last", kit.Payload(id)))
	if err != nil || !answer.OK() {
		t.Errorf("event %s got %v, %v", id, answer, err)
	}
}

func awaitDrained(t *testing.T, c *kit.Caddy) {
	t.Helper()
	kit.Within(t, n8nPatience, "the backlog drains", func() bool { return c.Route("n8n").Pending == 0 })
	if dead := c.Events("n8n", "dead"); len(dead) > 0 {
		t.Errorf("dead letters: %+v", dead)
	}
}
