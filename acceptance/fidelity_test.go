package acceptance

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestBodiesArriveByteForByte(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait, quickRetry)
		const uri = "/webhook/a%2Fb/?z=1&a=%20+&a=;"
		for _, sent := range []struct{ name, contentType, encoding, body string }{
			{"cut-off JSON", "application/json", "", `{"webhookId":"1","a":`},
			{"form", "application/x-www-form-urlencoded", "", "b=2&a=%31+"},
			{"multipart", "multipart/form-data; boundary=b", "", "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--b--\r\n"},
			{"empty", "text/plain", "", ""},
			{"not UTF-8", "application/octet-stream", "", "\xff\xfe\x00\x80\r\n"},
			{"BOM", "application/json", "", "\uFEFF" + kit.Payload("bom")},
			{"gzip", "application/json", "gzip", gzipped(t, kit.Payload("gzip"))},
			{"placeholders", "text/plain", "", "{env.HOME} {http.request.host}"},
		} {
			// The retry is read back from the store.
			up.Script(workflowError, kit.Reply(http.StatusOK, "ok"))
			before := len(up.Hits())
			req := c.Request(http.MethodPut, uri, sent.body, "Content-Type: "+sent.contentType, "Authorization: Bearer a")
			req.Header["X-Many"] = []string{"caf\xe9", "{env.HOME}"}
			if sent.encoding != "" {
				req.Header.Set("Content-Encoding", sent.encoding)
			}
			kit.Send(t, req).Want(t, http.StatusOK, "delivered")

			for _, hit := range up.WantHits(before + 2)[before:] {
				if hit.Method != http.MethodPut || hit.URI != uri || hit.Body != sent.body {
					t.Errorf("%s arrived as %s %s %q", sent.name, hit.Method, hit.URI, hit.Body)
				}
				for name, values := range req.Header {
					wantHeader(t, hit.Header, name, strings.Join(values, ", "))
				}
				wantHeader(t, hit.Header, "X-Forwarded-For", "127.0.0.1")
				wantHeader(t, hit.Header, "X-Forwarded-Host", c.Addr)
			}
		}
	})
}

func TestLargeBodySurvivesEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	body := make([]byte, 1<<20)
	if _, err := rand.NewChaCha8([32]byte{}).Read(body); err != nil {
		t.Fatal(err)
	}
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.NewUpstream(t)
		c := guard(t, store, up, "wait 0", quickRetry)
		for framing, length := range map[string]int64{"sized": int64(len(body)), "chunked": -1} {
			before := len(up.Hits())
			req := c.Request(http.MethodPost, hook, string(body), "Idempotency-Key: "+framing)
			req.ContentLength = length
			id := kit.Send(t, req).Want(t, http.StatusAccepted, "queued").Ack(t).ID
			awaitAttempts(t, c, id, 1)

			up.CutNextUpload()
			up.Script(kit.Reply(statusOverloaded, ""), kit.Reply(http.StatusOK, "ok"))
			up.Up()
			var outcomes []string
			for _, attempt := range c.AwaitState(id, "delivered").Attempts {
				outcomes = append(outcomes, attempt.Outcome)
			}
			want := []string{"unavailable", "failed", "failed", "delivered"}
			if len(outcomes) < len(want) || !slices.Equal(outcomes[len(outcomes)-len(want):], want) {
				t.Errorf("%s: outcomes are %v, want them to end with %v", framing, outcomes, want)
			}
			for _, hit := range up.WantHits(before + 2)[before:] {
				if hit.Body != string(body) {
					t.Errorf("%s: an attempt carried other bytes, %d of them", framing, len(hit.Body))
				}
			}
			up.Down()
		}
	})
}

func TestSendersOwnHookguardHeadersAreDropped(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t)
	c := guard(t, kit.Store{}, up, longWait)
	guarded := map[string]bool{
		"POST": true, "PUT": true, "PATCH": true, "DELETE": true,
		"GET": false, "HEAD": false, "OPTIONS": false,
	}
	for method, stored := range guarded {
		before := len(up.Hits())
		answer := kit.Send(t, c.Request(method, hook, "", "Idempotency-Key: 1",
			"Hookguard-Event-Id: forged", "Hookguard-Attempt: forged", "hookguard-other: forged"))
		if answer.Code != http.StatusOK || (answer.Status() == "delivered") != stored {
			t.Errorf("%s got %v", method, answer)
		}
		hit := up.WantHits(before + 1)[before]
		for name, values := range hit.Header {
			if slices.Contains(values, "forged") {
				t.Errorf("%s: the sender's %s reached the upstream", method, name)
			}
		}
		if (hit.EventID() != "") != stored {
			t.Errorf("%s arrived with event id %q", method, hit.EventID())
		}
	}
}
