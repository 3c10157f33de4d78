package acceptance

import (
	"net/http"
	"sync"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestSimultaneousCopiesRunOnce(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		instances := []*kit.Caddy{guard(t, store, up)}
		if store.Redis != nil {
			instances = append(instances, guard(t, store, up))
		}

		answers := make([]kit.Answer, 100)
		start := make(chan struct{})
		var senders sync.WaitGroup
		for i := range answers {
			req := instances[i%len(instances)].Request(http.MethodPost, hook, kit.Payload("1"))
			senders.Go(func() {
				<-start
				var err error
				if answers[i], err = kit.Try(req); err != nil {
					t.Error(err)
				}
			})
		}
		close(start)
		senders.Wait()

		duplicates := 0
		for _, answer := range answers {
			if !answer.OK() {
				t.Errorf("a copy got %v", answer)
			}
			if answer.Status() == "duplicate" {
				duplicates++
			}
		}
		if duplicates != 99 {
			t.Errorf("%d of 100 copies were called duplicates, want 99", duplicates)
		}
		instances[0].AwaitIdle(route)
		up.WantHits(1)
	})
}

func TestWhatCountsAsTheSameEvent(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait)
		body := kit.Payload("1")
		for _, send := range []struct {
			path, body, header, want string
		}{
			{path: "/webhook/x", body: body, want: "delivered"},
			{path: "/webhook/x/", body: body, want: "duplicate"},
			{path: "/WEBHOOK/x", body: body, want: "duplicate"},
			{path: "/webhook/%78", body: body, want: "duplicate"},
			{path: "/webhook/x?try=2", body: body, want: "duplicate"},
			{path: "/webhook/x", body: "\uFEFF" + body, want: "duplicate"},
			{path: "/webhook/x", body: "{\n  \"webhookId\": \"1\"\n}\n", want: "duplicate"},
			{path: "/webhook/x", body: body, header: "Content-Type: text/plain", want: "duplicate"},
			{path: "/webhook/x", body: gzipped(t, body), header: "Content-Encoding: gzip", want: "duplicate"},
			{path: "/webhook/X", body: body, want: "delivered"},
			{path: "/webhook/y", body: body, want: "delivered"},
			{path: "/webhook/x", body: body, header: "Authorization: Bearer other", want: "delivered"},
		} {
			req := c.Request(http.MethodPost, send.path, send.body)
			if send.header != "" {
				req = c.Request(http.MethodPost, send.path, send.body, send.header)
			}
			if got := kit.Send(t, req); got.Code != http.StatusOK || got.Status() != send.want {
				t.Errorf("%s %q %q: got %v, want %s", send.path, send.body, send.header, got, send.want)
			}
		}
		up.WantHits(4)
	})
}

func TestKeyIsForgottenAfterTheWindow(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait, "window 1s")
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
		kit.Eventually(t, "a copy is a new event", func() bool {
			return c.Post(hook, kit.Payload("1")).Status() == "delivered"
		})
		up.WantHits(2)
	})
}

func TestSenderHangsUpOnSlowUpstreamAndResends(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusOK, "done"))
		up := kit.StartUpstream(t, slow)
		c := guard(t, store, up, longWait)

		conn := rawPost(t, c, "Content-Length: 17", kit.Payload("1"))
		id := up.AwaitHits(1)[0].EventID()
		conn.Close()
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "duplicate")

		finish()
		if event := c.AwaitState(id, "delivered"); len(event.Attempts) != 1 {
			t.Errorf("attempts: %+v, want one", event.Attempts)
		}
		up.WantHits(1)
	})
}

func TestForgedCopyDoesNotBlockTheRealOne(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusForbidden, "Authorization data is wrong!"), kit.Reply(http.StatusOK, "ok"))
		c := guard(t, store, up, "wait 0")

		forged := c.Post(hook, `{"webhookId":"1","forged":true}`).Want(t, http.StatusAccepted, "queued").Ack(t)
		if event := c.AwaitState(forged.ID, "dead"); event.Cause != "rejected" {
			t.Errorf("cause is %q, want rejected", event.Cause)
		}
		genuine := c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "queued").Ack(t)
		c.AwaitState(genuine.ID, "delivered")

		if got := c.Replay(forged.ID); got.Code != http.StatusConflict {
			t.Errorf("replaying the forged copy: got %v, want 409", got)
		}
		c.AwaitIdle(route)
		up.WantHits(2)
	})
}
