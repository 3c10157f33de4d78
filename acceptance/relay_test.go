package acceptance

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// streaming writes each piece that it is given, and ends when the channel does. An empty piece breaks the connection.
func streaming(pieces <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-r.Context().Done():
				return
			case piece, more := <-pieces:
				if !more {
					return
				}
				if piece == "" {
					panic(http.ErrAbortHandler)
				}
				_, _ = io.WriteString(w, piece)
			}
		}
	}
}

func open(t *testing.T, request *http.Request) (*http.Response, *bufio.Reader) {
	response, err := (&http.Client{Timeout: 2 * kit.Patience}).Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response, bufio.NewReader(response.Body)
}

// wantPieces has each piece written only once the one before has reached the sender.
func wantPieces(t *testing.T, pieces chan<- string, from *bufio.Reader, n int) (all string) {
	for i := range n {
		piece := fmt.Sprintf("{\"item\":%d}\n", i)
		pieces <- piece
		got, err := from.ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, piece, got)
		all += piece
	}
	return all
}

func TestAStreamReachesItsSenderPieceByPiece(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		pieces := make(chan string)
		up := kit.StartUpstream(t, streaming(pieces))
		c := guard(t, store, up, longWait)

		response, body := open(t, c.Request(http.MethodPost, hook, kit.Payload("1")))
		wantHeader(t, response.Header, "Hookguard-Status", "delivered")
		all := wantPieces(t, pieces, body, 10)
		c.Reload()
		all += wantPieces(t, pieces, body, 1)
		close(pieces)
		_, err := body.ReadByte()
		require.Equal(t, io.EOF, err)
		assert.Equal(t, all, c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "duplicate").Body)
		up.WantHits(1)
	})
}

func TestAStreamThatBreaksOrLosesItsReaderRunsOnce(t *testing.T) {
	t.Parallel()
	pieces := make(chan string)
	up := kit.StartUpstream(t, streaming(pieces))
	c := guard(t, kit.Store{}, up, longWait, quickRetry)

	broken, body := open(t, c.Request(http.MethodPost, hook, kit.Payload("1")))
	wantPieces(t, pieces, body, 1)
	pieces <- ""
	_, err := body.ReadByte()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	c.AwaitState(broken.Header.Get("Hookguard-Event-Id"), "delivered")
	kit.Eventually(t, "the log says so", func() bool { return strings.Contains(c.Logs(), "the upstream's answer broke off") })

	left, _ := open(t, c.Request(http.MethodPost, hook, kit.Payload("2")))
	left.Body.Close()
	pieces <- "for the copy"
	close(pieces)
	c.AwaitState(left.Header.Get("Hookguard-Event-Id"), "delivered")
	assert.Equal(t, "for the copy", c.Post(hook, kit.Payload("2")).Want(t, http.StatusOK, "duplicate").Body)
	up.WantHits(2)
}

func TestALargeFileReachesItsSender(t *testing.T) {
	t.Parallel()
	file := strings.Repeat("0123456789abcde\n", 17<<16)
	up := kit.StartUpstream(t, kit.Reply(http.StatusOK, file, fmt.Sprint("Content-Length: ", len(file))), kit.Reply(http.StatusOK, file))
	c := guard(t, kit.Store{}, up, longWait)
	for _, key := range []string{"sized", "chunked"} {
		got := c.Post(hook, kit.Payload(key)).Want(t, http.StatusOK, "delivered")
		assert.True(t, got.Body == file, "the sender got %d of %d bytes", len(got.Body), len(file))
	}
	up.WantHits(2)
}

func TestAChatIsNotHeldBack(t *testing.T) {
	t.Parallel()
	const chat, message = "/webhook/7c1e/chat", `{"action":"sendMessage","sessionId":"s","chatInput":"yes"}`
	pieces := make(chan string)
	up := kit.StartUpstream(t, streaming(pieces), kit.Reply(http.StatusOK, "answer"))
	// Neither a wait nor a timeout applies, and the same words twice are two messages.
	c := kit.StartCaddy(t, kit.Config{Site: directive(route, "to "+up.Addr, "wait 0", "key header:X-Id", "key json:id body", "key body") +
		"hookguard /guarded/* guarded {\n" + lines("to "+up.Addr, "wait 0", "chat guard") + "}\n" +
		"hookguard /held/* held {\n" + lines("to "+up.Addr, "require_approval") + "}\n"})

	response, body := open(t, c.Request(http.MethodPost, chat, message))
	wantHeader(t, response.Header, "Hookguard-Status", "passed")
	wantPieces(t, pieces, body, 3)
	close(pieces)
	assert.Equal(t, "answer", c.Post(chat, message).Want(t, http.StatusOK, "passed").Body)
	c.Post(chat, `{"action":"loadPreviousSession","sessionId":"s"}`).Want(t, http.StatusOK, "passed")
	const upload = "--b\r\nContent-Disposition: form-data; name=action\r\n\r\nsendMessage\r\n--b--\r\n"
	c.Post(chat, upload, "Content-Type: multipart/form-data; boundary=b").Want(t, http.StatusOK, "passed")
	hits := up.WantHits(4)
	assert.Equal(t, []string{message, upload}, []string{hits[1].Body, hits[3].Body})

	c.Post(chat, message, "X-Id: 1").Want(t, http.StatusAccepted, "queued")
	c.Post(chat, `{"id":"e1","action":"sendMessage"}`).Want(t, http.StatusAccepted, "queued")
	c.Post(chat, `{"event":"message"}`).Want(t, http.StatusAccepted, "queued")
	for _, path := range []string{"/webhook/chat", "/guarded/7c1e/chat", "/held/7c1e/chat"} {
		c.Post(path, message).Want(t, http.StatusAccepted, "queued")
	}
}

func TestAWorkflowsRedirectIsItsAnswer(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		const page = "https://example.com/thanks"
		thanks := kit.Reply(http.StatusSeeOther, "", "Location: "+page)
		slow, finish := kit.Hold(thanks)
		up := kit.StartUpstream(t, thanks, slow)
		c := guard(t, store, up, longWait)
		for _, want := range []string{"delivered", "duplicate", "duplicate"} {
			wantHeader(t, c.Post(hook, kit.Payload("1")).Want(t, http.StatusSeeOther, want).Header, "Location", page)
		}

		c.Configure(config(store, up, "wait 50ms"))
		c.Reload()
		id := c.Post(hook, kit.Payload("2")).Want(t, http.StatusAccepted, "queued").Ack(t).ID
		c.Post(hook, kit.Payload("2")).Want(t, http.StatusAccepted, "duplicate")
		finish()
		c.AwaitState(id, "delivered")
		c.Post(hook, kit.Payload("2")).Want(t, http.StatusSeeOther, "duplicate")
		assert.Zero(t, c.Route(route).Dead)
		up.WantHits(2)
	})
}

func TestAnUnclearRedirectRunsOnceAndAsksAPerson(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, alerts := kit.StartUpstream(t, kit.Reply(http.StatusFound, "", "Location: /thanks")), startChannel(t)
		store.Line = lines(store.Line, alerts.line())
		c := guard(t, store, up, longWait)
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusFound, "rejected")
		assert.Contains(t, alerts.await(route).Text, "a success block with the line: status 2xx 302")
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusAccepted, "duplicate")

		c.Configure(config(store, up, longWait, "success {\nstatus 2xx 302\n}"))
		c.Reload()
		c.Post(hook, kit.Payload("2")).Want(t, http.StatusFound, "delivered")
		up.Script(kit.Reply(http.StatusFound, "", "Location: https://"+c.Addr+hook), kit.Reply(http.StatusOK, ""))
		c.Post(hook, kit.Payload("3")).Want(t, http.StatusFound, "rejected")
		c.Post(hook, kit.Payload("3")).Want(t, http.StatusOK, "delivered")
		up.WantHits(4)
	})
}

func awaitOverdue(t *testing.T, c *kit.Caddy, id string) {
	kit.Eventually(t, "an attempt has timed out", func() bool {
		return slices.ContainsFunc(c.Event(id).Attempts, func(a kit.Attempt) bool { return a.Outcome == "failed" })
	})
}

func TestAnAnswerAfterTheTimeoutStillCounts(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		slow, finish := kit.Hold(kit.Reply(http.StatusCreated, "late"))
		up := kit.StartUpstream(t, slow)
		c := guard(t, store, up, "wait 0", "timeout 1s", "overtime 10m", quickRetry)
		id := c.Post(hook, kit.Payload("1")).Ack(t).ID
		awaitOverdue(t, c, id)
		c.Reload()
		finish()
		c.AwaitState(id, "delivered")
		assert.Equal(t, "late", c.Post(hook, kit.Payload("1")).Want(t, http.StatusCreated, "duplicate").Body)
		up.WantHits(1)

		// An exit doesn't wait for the overtime, and the next process doesn't send the event before its end.
		hung, _ := kit.Hold(nil)
		up.Script(hung)
		id = c.Post(hook, kit.Payload("2")).Ack(t).ID
		awaitOverdue(t, c, id)
		c.Stop()
		assert.NotContains(t, c.Logs(), "could not be stored")
		c.Start()
		assert.Greater(t, time.Until(c.Event(id).NextAttemptAt), 5*time.Minute)
	})
}

func TestASuccessThatShowsOnlyInALateBodyStillCounts(t *testing.T) {
	t.Parallel()
	pieces := make(chan string)
	up := kit.StartUpstream(t, streaming(pieces))
	c := guard(t, kit.Store{}, up, "wait 0", "timeout 1s", "overtime 10m", "success {\nbody done\n}", quickRetry)
	id := c.Post(hook, kit.Payload("1")).Ack(t).ID
	awaitOverdue(t, c, id)
	pieces <- "done"
	close(pieces)
	c.AwaitState(id, "delivered")
	up.WantHits(1)
}

func TestARouteSetsItsAcknowledgement(t *testing.T) {
	t.Parallel()
	slow, finish := kit.Hold(kit.Reply(http.StatusOK, "late"))
	defer finish()
	up := kit.StartUpstream(t, kit.Reply(http.StatusCreated, `{"message":"Workflow was started"}`), kit.Reply(http.StatusForbidden, "no"), slow)
	c := kit.StartCaddy(t, kit.Config{Site: directive(route, "to "+up.Addr, longWait, "ack_status 200", "ack_body [accepted]") +
		"hookguard /none none {\n" + lines("to "+up.Addr, "wait 0", "ack_status 204", `ack_body ""`) + "}\n" +
		"hookguard /xml xml {\n" + lines("to "+up.Addr, "wait 0", "ack_body <ok/> application/xml") + "}\n"})
	want := func(got kit.Answer, body, kind string) {
		assert.Equal(t, body, got.Body)
		wantHeader(t, got.Header, "Content-Type", kind)
	}
	for _, status := range []string{"delivered", "duplicate"} {
		want(c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, status), "[accepted]", "text/plain; charset=utf-8")
	}
	c.Post(hook, kit.Payload("2")).Want(t, http.StatusForbidden, "rejected")
	for _, status := range []string{"queued", "duplicate"} {
		want(c.Post("/none", kit.Payload("1")).Want(t, http.StatusNoContent, status), "", "")
		want(c.Post("/xml", kit.Payload("1")).Want(t, http.StatusAccepted, status), "<ok/>", "application/xml")
	}
}
