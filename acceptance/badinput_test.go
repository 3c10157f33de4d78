package acceptance

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestBadInputIsAnsweredAndNothingIsStored(t *testing.T) {
	t.Parallel()
	oversized := `{"webhookId":"1","pad":"` + strings.Repeat("a", 128<<10) + `"}`
	deep := `{"webhookId":"1","a":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}"
	// Gzip members can be joined: this is 64 MiB in under 128 KiB.
	bomb := strings.Repeat(gzipped(t, strings.Repeat(" ", 1<<20)), 64)
	whole := gzipped(t, kit.Payload("1"))

	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait, "max_body 128KiB", "missing_key reject")
		post := func(body string, headers ...string) *http.Request {
			return c.Request(http.MethodPost, hook, body, headers...)
		}
		chunked := post(oversized)
		chunked.ContentLength = -1
		const zipped = "Content-Encoding: gzip"

		for _, bad := range []struct {
			name    string
			req     *http.Request
			code    int
			mention string
		}{
			{"broken JSON", post(`{"webhookId":"1",`), 400, "key"},
			{"no key", post(`{"webhookId":null}`), 400, "key"},
			{"deep JSON", post(deep), 400, "nest"},
			{"oversized", post(oversized, askFirst), 413, "131072 bytes"},
			{"oversized and chunked", chunked, 413, "131072 bytes"},
			{"decompression bomb", post(bomb, zipped), 413, "131072 bytes"},
			{"not gzip", post(kit.Payload("1"), zipped), 400, "content-encoding"},
			{"cut-off gzip", post(whole[:len(whole)-6], zipped), 400, "content-encoding"},
			{"huge key", post(kit.Payload(strings.Repeat("k", 1025))), 400, "key"},
			{"huge key in a header", post("", "Idempotency-Key: "+strings.Repeat("k", 1025)), 400, "key"},
		} {
			t.Run(bad.name, func(t *testing.T) {
				wantProblem(t, kit.Send(t, bad.req), bad.code, bad.mention)
			})
		}
		for framing, body := range map[string]string{
			"Content-Length: 100":        kit.Payload("1"),
			"Transfer-Encoding: chunked": "11\r\n" + kit.Payload("1") + "\r\n",
		} {
			t.Run("cut-off upload with "+framing, func(t *testing.T) {
				wantProblem(t, postHalf(t, c, framing, body), http.StatusBadRequest, "body")
			})
		}

		if events := c.Events(route, ""); len(events) != 0 {
			t.Errorf("bad input was stored: %+v", events)
		}
		up.WantHits(0)
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
		c.Post(hook, kit.Payload(strings.Repeat("k", 1024))).Want(t, http.StatusOK, "delivered")
	})
}

// postHalf sends less than framing promises, stops writing, and reads the answer.
func postHalf(t *testing.T, c *kit.Caddy, framing, body string) kit.Answer {
	t.Helper()
	conn := rawPost(t, c, framing, body)
	if err := conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return kit.Answer{Code: resp.StatusCode, Header: resp.Header, Body: string(text)}
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var out strings.Builder
	zw := gzip.NewWriter(&out)
	if _, err := io.WriteString(zw, text); err != nil {
		t.Fatal(err)
	}
	if err := zw.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}
