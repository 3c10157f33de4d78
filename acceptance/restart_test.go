package acceptance

import (
	"net/http"
	"testing"
	"time"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// After the restart nothing is sent to Caddy, not even to its admin endpoint,
// until every event has arrived.
func TestBacklogSurvivesKillAndDrainsFromAColdStart(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.NewUpstream(t)
		c := guard(t, withLease(store, "2s"), up, "wait 0", quickRetry)
		bodies := enqueue(t, c, 30)
		c.Kill()

		up.Up()
		c.Start()
		up.AwaitHits(len(bodies))
		c.AwaitIdle(route)
		for _, body := range bodies {
			c.Post(hook, body).Want(t, http.StatusOK, "duplicate")
		}
		up.WantEachOnce(bodies...)
	})
}

func TestAttemptCutByKillIsTakenOver(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		stuck, _ := kit.Hold(workflowError)
		up := kit.StartUpstream(t, stuck, kit.Reply(http.StatusOK, "ok"))
		c := guard(t, withLease(store, "2s"), up, "wait 0", quickRetry)
		id := c.Post(hook, kit.Payload("1")).Ack(t).ID
		up.AwaitHits(1)
		c.Kill()

		c.Start()
		event := c.AwaitState(id, "delivered")
		if len(event.Attempts) != 2 || event.Attempts[0].Outcome != "failed" {
			t.Errorf("attempts: %+v, want the cut one on record as failed", event.Attempts)
		}
		wantHeader(t, up.WantHits(2)[1].Header, "Hookguard-Attempt", "2")
	})
}

func TestAttemptOutlastsThreeLeasesOnTwoInstances(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	store := withLease(kit.StartRedis(t).Store(), lease.String())
	slow, finish := kit.Hold(kit.Reply(http.StatusOK, "ok"))
	up := kit.StartUpstream(t, slow)
	owner, other := guard(t, store, up, "wait 0", quickRetry), guard(t, store, up, "wait 0", quickRetry)

	id := owner.Post(hook, kit.Payload("1")).Ack(t).ID
	up.AwaitHits(1)
	time.AfterFunc(3*lease+lease/2, finish)
	if event := other.AwaitState(id, "delivered"); len(event.Attempts) != 1 {
		t.Errorf("attempts: %+v, want one", event.Attempts)
	}
	up.WantHits(1)
}

func TestExitWaitsForTheAttemptInFlight(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusOK, "ok"))
		up := kit.StartUpstream(t, slow)
		c := guard(t, store, up, "wait 0")
		id := c.Post(hook, kit.Payload("1")).Ack(t).ID
		up.AwaitHits(1)

		time.AfterFunc(time.Second, finish)
		c.Restart()
		if event := c.Event(id); event.State != "delivered" || len(event.Attempts) != 1 {
			t.Errorf("after the restart the event is %+v", event)
		}
		up.WantHits(1)
	})
}

func TestLongRetryAfterSurvivesARestart(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusTooManyRequests, "", "Retry-After: 1800"), kit.Reply(http.StatusOK, "ok"))
		c := guard(t, store, up, longWait, quickRetry)
		id := c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "queued").Ack(t).ID
		awaitAttempts(t, c, id, 1)
		c.Kill()

		c.Start()
		c.Post(hook, kit.Payload("2")).Want(t, http.StatusOK, "delivered")
		event := c.Event(id)
		wait := event.NextAttemptAt.Sub(up.WantHits(2)[0].At)
		if event.State != "pending" || wait < 1799*time.Second || wait > time.Hour {
			t.Errorf("the event is %s and due after %v, want pending for 30m", event.State, wait)
		}
	})
}
