package acceptance

import (
	"net"
	"net/http"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestDeliveredAnswerAndItsCopies(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		const reply = `{"order":7}`
		up := kit.StartUpstream(t, kit.Reply(http.StatusCreated, reply, "X-Order: 7", "Set-Cookie: session=1"))
		c := kit.StartCaddy(t, kit.Config{
			Options: "servers {\ntrusted_proxies static 127.0.0.1/32\n}",
			App:     store.Line,
			Site:    directive(route, "to "+up.Addr, longWait),
		})

		first := c.Post(hook, kit.Payload("1")).Want(t, http.StatusCreated, "delivered")
		wantHeader(t, first.Header, "X-Order", "7")
		wantHeader(t, first.Header, "Set-Cookie", "session=1")
		wantHeader(t, first.Header, "Idempotent-Replayed", "")
		id := up.WantHits(1)[0].EventID()

		again := c.Post(hook, kit.Payload("1")).Want(t, http.StatusCreated, "duplicate")
		wantHeader(t, again.Header, "X-Order", "7")
		wantHeader(t, again.Header, "Set-Cookie", "")
		wantHeader(t, again.Header, "Idempotent-Replayed", "true")
		if first.Body != reply || again.Body != reply {
			t.Errorf("bodies are %q and %q, want %q", first.Body, again.Body, reply)
		}

		const elsewhere = "X-Forwarded-For: 192.0.2.1"
		stranger := c.Post(hook, kit.Payload("1"), elsewhere).Want(t, http.StatusAccepted, "duplicate")
		wantHeader(t, stranger.Header, "X-Order", "")
		if got := stranger.Ack(t).ID; got != id {
			t.Errorf("the copy was acknowledged as %s, want %s", got, id)
		}

		// A shared credential makes it the same sender, from any address.
		c.Post(hook, kit.Payload("2"), "Authorization: Bearer a").Want(t, http.StatusCreated, "delivered")
		c.Post(hook, kit.Payload("2"), "Authorization: Bearer a", elsewhere).Want(t, http.StatusCreated, "duplicate")
		up.WantHits(2)
	})
}

func TestRejectionIsRelayedAndSentOnce(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusBadRequest, "no such order", "X-Why: order"), kit.Reply(http.StatusOK, "ok"))
		c := guard(t, store, up, longWait, quickRetry)

		answer := c.Post(hook, kit.Payload("1")).Want(t, http.StatusBadRequest, "rejected")
		wantHeader(t, answer.Header, "X-Why", "order")
		if answer.Body != "no such order" {
			t.Errorf("body is %q", answer.Body)
		}
		if got := c.Route(route); got.Pending != 0 || got.Dead != 0 {
			t.Errorf("a relayed rejection was kept: %+v", got)
		}
		up.WantHits(1)
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
	})
}

func TestRejectionIsKeptOnceACopyWasAcknowledged(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusBadRequest, "no"))
		up := kit.StartUpstream(t, slow)
		c := guard(t, store, up, longWait)

		rawPost(t, c, "Content-Length: 17", kit.Payload("1"))
		id := up.AwaitHits(1)[0].EventID()
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "duplicate")
		finish()
		c.AwaitState(id, "dead")
		up.WantHits(1)
	})
}

func TestAcknowledgementWhenWaitRunsOut(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusCreated, "late"))
		up := kit.StartUpstream(t, slow)
		c := guard(t, store, up, "wait 100ms", "ack_status 200")

		ack := c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "queued").Ack(t)
		if id := up.AwaitHits(1)[0].EventID(); ack != (kit.Ack{ID: id, Status: "queued"}) {
			t.Errorf("got %+v for event %s", ack, id)
		}
		if got := c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "duplicate").Ack(t); got.ID != ack.ID {
			t.Errorf("the copy was acknowledged as %s, want %s", got.ID, ack.ID)
		}

		finish()
		c.AwaitState(ack.ID, "delivered")
		if got := c.Post(hook, kit.Payload("1")).Want(t, http.StatusCreated, "duplicate"); got.Body != "late" {
			t.Errorf("a later copy got %v, want the stored reply", got)
		}
		up.WantHits(1)
	})
}

func TestSameKeyWithAnotherBody(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		site := ""
		for _, policy := range []string{"review", "duplicate", "reject"} {
			site += "hookguard /" + policy + " " + policy + " {\nto " + up.Addr + "\n" + longWait + "\non_conflict " + policy + "\n}\n"
		}
		c := kit.StartCaddy(t, kit.Config{App: store.Line, Site: site})
		const other = `{"webhookId":"1","amount":2}`
		for _, path := range []string{"/review", "/duplicate", "/reject"} {
			c.Post(path, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
		}

		c.Post("/review", other).Want(t, http.StatusAccepted, "conflict")
		c.Post("/review", other).Want(t, http.StatusAccepted, "conflict")
		c.Post("/duplicate", other).Want(t, http.StatusAccepted, "duplicate")
		wantProblem(t, c.Post("/reject", other), http.StatusUnprocessableEntity, "body")

		kit.Eventually(t, "the conflict is a dead letter", func() bool { return c.Route("review").Dead > 0 })
		dead := c.Events("review", "dead")
		if len(dead) != 1 || dead[0].Cause != "conflict" || c.Event(dead[0].ID).Request.Body != other {
			t.Errorf("dead letters: %+v, want one conflict with the other body", dead)
		}
		if kept := c.Route("duplicate").Dead + c.Route("reject").Dead; kept != 0 {
			t.Errorf("%d conflicts were kept without review", kept)
		}
		up.WantHits(3)
	})
}

func TestFullQueueRefusesOnlyNewEvents(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.NewUpstream(t)
		c := guard(t, store, up, "wait 0", "max_pending 3", quickRetry)
		bodies := enqueue(t, c, 3)
		wantRefused(t, c.Post(hook, kit.Payload("extra")))
		c.Post(hook, bodies[0]).Want(t, http.StatusAccepted, "duplicate")

		up.Up()
		c.AwaitIdle(route)
		c.Post(hook, kit.Payload("extra")).Want(t, http.StatusAccepted, "queued")
		c.AwaitIdle(route)
		up.WantEachOnce(append(bodies, kit.Payload("extra"))...)
	})
}

func TestLargeReplyIsRelayedButNotStored(t *testing.T) {
	t.Parallel()
	reply := strings.Repeat("0123456789", 50_000)
	up := kit.StartUpstream(t, kit.Reply(http.StatusOK, reply))
	c := guard(t, kit.Store{}, up, longWait, "max_reply 1KiB")

	if got := c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered"); got.Body != reply {
		t.Errorf("the sender got %d bytes, want %d", len(got.Body), len(reply))
	}
	c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "duplicate").Ack(t)
	up.WantHits(1)
}

// rawPost writes a POST with the given framing header, and leaves the connection open.
func rawPost(t *testing.T, c *kit.Caddy, framing, body string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", c.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := conn.Write([]byte("POST " + hook + " HTTP/1.1\r\nHost: " + c.Addr + "\r\n" + framing + "\r\n\r\n" + body)); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}
