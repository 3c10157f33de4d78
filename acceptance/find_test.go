package acceptance

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

type eventList struct {
	Events []kit.Event `json:"events"`
	Next   string      `json:"next"`
	Hint   string      `json:"hint"`
}

// find returns all pages of a search.
func find(t *testing.T, c *kit.Caddy, query string) (all eventList) {
	t.Helper()
	for cursor := ""; ; {
		var list eventList
		api(t, c, http.MethodGet, "/events?"+query+"&cursor="+cursor, "").Decode(t, &list)
		if all.Events, all.Hint, cursor = append(all.Events, list.Events...), list.Hint, list.Next; cursor == "" {
			return all
		}
	}
}

// api makes a request to the admin API that must succeed.
func api(t *testing.T, c *kit.Caddy, method, path, body string) kit.Answer {
	t.Helper()
	answer := c.Admin(method, "/hookguard"+path, body)
	require.Equal(t, http.StatusOK, answer.Code, "%s: %v", path, answer)
	return answer
}

func consolePage(t *testing.T, c *kit.Caddy, query string) kit.Answer {
	t.Helper()
	return kit.Send(t, c.Request(http.MethodGet, consolePath+query, "", signedIn))
}

func idOf(answer kit.Answer) string { return answer.Header.Get("Hookguard-Event-Id") }

func TestAnyEventIsFound(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusBadRequest, "no"), kit.Reply(http.StatusCreated, "made it"))
		c := startWithConsole(t, config(store, up, longWait, "history 2"))
		c.Post(hook, kit.Payload("refused")).Want(t, http.StatusBadRequest, "rejected")
		old := idOf(c.Post(hook, kit.Payload("old")))
		lead := idOf(c.Post("/webhook/leads", `{"webhookId":"lead","name":"Jos\u00e9 Ito"}`))
		c.Post(hook, kit.Payload("new"))
		c.AwaitIdle(route)

		today := time.Now().UTC()
		for query, want := range map[string]int{
			"text=JOS%C3%89+i": 1, "path=/webhook/leads": 1, "path=/webhook/leads&text=new": 0, "key=+lead%09": 1, "key=old&state=dead": 0,
			"since=7d": 2, "since=now": 0, "until=" + today.AddDate(0, 0, 2).Format(time.DateOnly): 2,
			"until=" + url.QueryEscape(today.Add(-time.Hour).Format("2006-01-02 15:04")): 0,
		} {
			assert.Len(t, find(t, c, query).Events, want, query)
		}
		assert.Contains(t, find(t, c, "key=refused").Hint, "answered as rejected")
		assert.Contains(t, consolePage(t, c, "?view=events&key=refused").Body, "answered as rejected")
		assert.Contains(t, command(t, c, 0, "events", "--text", "ito", "--since", "7d"), lead)

		remembered := find(t, c, "key=old").Events
		require.Len(t, remembered, 1)
		for _, ev := range []kit.Event{remembered[0], c.Event(old)} {
			assert.Equal(t, []any{old, "old", "delivered", true}, []any{ev.ID, ev.Key, ev.State, ev.BodyGone})
			assert.WithinDuration(t, ev.ReceivedAt, ev.EndedAt, time.Minute)
		}
		assert.Contains(t, command(t, c, 5, "replay", old, "--force"), "its body is gone")
		for _, id := range []string{old, lead} {
			assert.Regexp(t, `(?s)Stored reply · 201.*made it`, consolePage(t, c, "?event="+id).Body)
		}
		assert.Contains(t, command(t, c, 0, "show", lead), "made it")

		c.Configure(config(store, up, "history_age 1s"))
		c.Reload()
		kit.Eventually(t, "history_age has taken the body", func() bool { return c.Event(lead).BodyGone })
		assert.NotContains(t, api(t, c, http.MethodGet, "/events/"+lead, "").Body, "made it")
		c.Post("/webhook/leads", `{"name":"Jos\u00e9 Ito","webhookId":"lead"}`).Want(t, http.StatusAccepted, "duplicate")
	})
}

func TestAPersonCanReadARequestButNotItsCredentials(t *testing.T) {
	t.Parallel()
	up, elsewhere := kit.StartUpstream(t), kit.StartUpstream(t, kit.Reply(http.StatusOK, "seen"), kit.Reply(http.StatusFound, "", "Location: /on"))
	c := startWithConsole(t, config(kit.Store{}, up, longWait, "reveal header:X-Shop"))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprintf(w, `{"first":"readable","rest":"%s"}`, strings.Repeat("x", 300<<10))
	require.NoError(t, w.Close())
	const part = "--b\r\nContent-Disposition: form-data; name="
	for _, r := range []struct{ header, body, shown string }{
		{"Content-Encoding: gzip", zipped.String(), `(?s)first 256 KiB of 300 KiB.*readable`},
		{"Content-Type: text/xml", "<?xml version='1.0' encoding='ISO-8859-1'?><a>M\xfcller</a>", "Müller"},
		{"Content-Type: application/x-www-form-urlencoded", "to=a%40b.test&say=hi+there", "to = a@b.test\nsay = hi there"},
		{"Content-Type: multipart/form-data; boundary=b", part + "a\r\n\r\nwords\r\n" + part + "f; filename=p.png\r\n\r\n\x89PNG\r\n\x1a\n\r\n--b--\r\n", `a = words\nf = file .*p.png.*image/png`},
	} {
		id := idOf(c.Post(hook, r.body, r.header))
		assert.Regexp(t, r.shown, consolePage(t, c, "?event="+id).Body)
		download := consolePage(t, c, "?event="+id+"&body")
		assert.Equal(t, []string{r.body, "application/octet-stream"}, []string{download.Body, download.Header.Get("Content-Type")})
		assert.Equal(t, r.body, command(t, c, 0, "show", id, "--body"))
	}

	const query = "?pwd=hush&jwt=hush&private_key=hush&page=2"
	id := idOf(c.Post(hook+query, kit.Payload("k"), "Ocp-Apim-Subscription-Key: hush", "Cf-Access-Jwt-Assertion: hush", "Webhook-Key: hush",
		"X-Unheard-Of: hush", "Referer: https://shop.test/pay?token=hush", "X-Shop: north"))
	for _, shown := range []string{consolePage(t, c, "?event="+id).Body, api(t, c, http.MethodGet, "/events/"+id, "").Body, command(t, c, 0, "export", "--key", "k")} {
		assert.NotContains(t, shown, "hush")
		for _, harmless := range []string{"page=2", "https://shop.test/pay?token=", "north"} {
			assert.Contains(t, shown, harmless)
		}
	}

	c.AwaitIdle(route)
	unchanged := api(t, c, http.MethodGet, "/events/"+id, "").Body
	assert.Contains(t, command(t, c, 0, "resend", id, "--to", "http://"+elsewhere.Addr), "seen")
	assert.Contains(t, command(t, c, 1, "resend", id, "--to", "http://"+elsewhere.Addr+"/webhook-test/x?a=1"), "got 302")
	hits := elsewhere.WantHits(2)
	assert.Equal(t, []string{hook + query, "/webhook-test/x?a=1", kit.Payload("k"), "hush", ""},
		[]string{hits[0].URI, hits[1].URI, hits[0].Body, hits[0].Header.Get("Webhook-Key"), hits[0].EventID()})
	assert.Equal(t, unchanged, api(t, c, http.MethodGet, "/events/"+id, "").Body)
	up.WantHits(5)
}

// holdFetches keeps a page's requests waiting, so that a search is still under way when it is stopped.
const holdFetches = `if (!sessionStorage.free) fetch = (_, {signal}) => new Promise((_, fail) => signal.onabort = () => fail(signal.reason))`

func TestASearchShowsItsProgressAndStops(t *testing.T) {
	t.Parallel()
	link := kit.StartRedisProxy(t, kit.StartRedis(t))
	c := startWithConsole(t, config(kit.Store{Line: "store redis " + link.URL()}, kit.StartUpstream(t), "wait 0"))
	command(t, c, 0, "pause", route)
	for i := range 300 {
		c.Post(hook, fmt.Sprintf(`{"webhookId":"%s-%d","needle":%t,"rest":%q}`, strings.Repeat("long", 50), i, i%299 == 0, strings.Repeat("x", 1000)))
	}
	b := openBrowser(t, c)
	// The first two of three pages, with their rests, then take more than one call's second.
	link.Throttle(400 << 10)
	_, err := chromedp.Call(b.Tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: holdFetches})
	require.NoError(t, err)
	search := b.base + "?view=events&text=" + url.QueryEscape(`needle":TRUE`)
	b.Do(chromedp.Navigate(search))
	b.Await("#progress", "of 300 stored events")
	b.Do(chromedp.Click("button#stop"))
	b.Await("#outcome", "Stopped.")
	b.Await("#older", "Search on")
	assert.Equal(t, "1", b.Eval(`document.querySelectorAll(".row").length`))

	b.Eval(`sessionStorage.free = true`)
	b.Do(chromedp.Navigate(search))
	b.Await("#outcome", "Done.")
	b.Await("#searched", "300")
	assert.Equal(t, "longlong-299,ong-0", b.Eval(`[...document.querySelectorAll(".ends > :last-child")].map((end, i) => end.textContent.slice(i * 7))`))
	b.inspect("search", "?view=events&limit=3")
	assert.Equal(t, "true", b.Eval(`[...document.querySelectorAll(".ends > :last-child")].every(end => end.getBoundingClientRect().right <= end.parentNode.getBoundingClientRect().right + 1)`),
		"the end of a long key shows")
	assert.Regexp(t, `(?s)-299 .*-0 .*searched \d+ of 300`, command(t, c, 0, "events", "--text", `needle":true`))

	b.Do(chromedp.Navigate(b.base+"?view=events&text=kept"), chromedp.SetValue("input[name=since]", "yesterday"), chromedp.Click(".filters button"))
	b.Await("#error", "since:")
	assert.Equal(t, "kept,yesterday", b.Eval(`["text", "since"].map(name => document.querySelector("input[name=" + name + "]").value)`))
	b.Do(chromedp.Navigate(b.base + "?view=events&limit=1"))
	assert.Regexp(t, `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC`, b.Eval(`document.querySelector(".age").innerText`))
}
