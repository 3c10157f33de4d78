package acceptance

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestEachElementOfAProvidersBatchRunsOnce(t *testing.T) {
	t.Parallel()
	// In an element {id} is its own, and {try} changes with each batch, as it does around it.
	batches := map[string]struct{ around, element string }{
		"meta":            {`{"entry":[{"id":"1","changes":[{"value":{"contacts":[{try}],"messages":[%s]}}]}]}`, `{"id":"{id}"}`},
		"hubspot":         {`[%s]`, `{"eventId":1,"objectId":"{id}","attemptNumber":{try}}`},
		"microsoft-graph": {`{"value":[%s],"validationTokens":[{try}]}`, `{"id":"{id}","subscriptionId":"s","subscriptionExpirationDateTime":{try},"clientState":"` + newSecret + `"}`},
		"sendgrid":        {`[%s]`, `{"sg_event_id":"{id}"}`},
	}
	up := kit.StartUpstream(t)
	var site strings.Builder
	for name := range batches {
		secret := newSecret
		if name == "sendgrid" {
			secret = verificationKey(newSecret)
		}
		fmt.Fprintf(&site, "hookguard /%s %[1]s {\nprovider %[1]s %s\nsplit on\nto %s\n}\n", name, secret, up.Addr)
	}
	c := kit.StartCaddy(t, kit.Config{Site: site.String()})
	var want []string
	for name, b := range batches {
		body := func(try string, ids ...string) string {
			var elements []string
			for _, id := range ids {
				elements = append(elements, strings.ReplaceAll(b.element, "{id}", id))
			}
			return strings.ReplaceAll(fmt.Sprintf(b.around, strings.Join(elements, ",")), "{try}", try)
		}
		send := func(body string) kit.Answer {
			signer := try{secret: newSecret, url: "http://" + c.Addr + "/" + name}
			return c.Post("/"+name, body, vendors[name].headers(signer, fmt.Sprint(time.Now().Unix()), body)...)
		}
		send(body("1", "a", "b")).Want(t, http.StatusOK, "queued")
		send(body("2", "c", "b")).Want(t, http.StatusOK, "queued")
		send(body("3", "c", "a")).Want(t, http.StatusOK, "duplicate")
		c.AwaitIdle(name)
		want = append(want, body("1", "a"), body("1", "b"), body("2", "c"))
	}
	up.WantEachOnce(want...)
	for _, hit := range up.Hits() {
		assert.NotContains(t, fmt.Sprint(hit.Header), "Signature")
	}
}

func TestMetasStatusesAreSplitApartFromItsMessages(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t)
	settings := config(kit.Store{}, up, "provider meta {\nunsigned\n}", "split on", "ignore @read")
	settings.Site += "@read vars {hookguard.json.entry.0.changes.0.value.statuses.0.status} read"
	c := kit.StartCaddy(t, settings)
	const change, failed = `{"entry":[{"changes":[{"value":{"messages":[%s],"statuses":[%s]}}]}]}`, `{"id":"b","status":"failed","timestamp":"1"}`
	c.Post(hook, fmt.Sprintf(change, `{"id":"m"}`, `{"id":"a","status":"read"},`+failed)).Want(t, http.StatusOK, "queued")
	c.Post(hook, fmt.Sprintf(change, "", failed)).Want(t, http.StatusOK, "duplicate")
	c.AwaitIdle(route)
	up.WantEachOnce(fmt.Sprintf(change, `{"id":"m"}`, ""), fmt.Sprintf(change, "", failed))
}

func TestARejectedEventHoldsItsLineThoughItsSenderWasTold(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t, kit.Reply(http.StatusUnprocessableEntity, ""))
	c := guard(t, kit.Store{}, up, longWait, "order_by json:order.id {\non_dead hold\n}")
	c.AwaitState(c.Post(hook, orderEvent("a", "created")).Want(t, http.StatusUnprocessableEntity, "rejected").Header.Get("Hookguard-Event-Id"), "dead")
	c.Post(hook, orderEvent("a", "paid")).Want(t, http.StatusAccepted, "queued")
	up.WantHits(1)
}

func TestPartsAreIgnoredHeldCopiedAndGatheredOneByOne(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, audit := kit.StartUpstream(t), kit.StartUpstream(t)
		settings := config(store, up, "split .", "key header:X-Request", "ignore @noise", "ignore /webhook/noise", "require_approval @large",
			"also audit {\nto "+audit.Addr+"\nrequire_approval off\ngather path {\nmax_events 3\nquiet 1h\n}\n}", "also careful {\nto "+up.Addr+"\n}")
		settings.Site += "@noise vars {hookguard.json.0.n} 0\n@large expression `double({hookguard.json.0.n}) > 100.0`\n"
		c := kit.StartCaddy(t, settings)
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		fmt.Fprint(w, "\uFEFF"+`[{"n":1},{"n":0},{"n":1},{"n":500}]`)
		require.NoError(t, w.Close())
		for _, status := range []string{"queued", "duplicate"} {
			c.Post(hook, zipped.String(), "Content-Encoding: gzip", "X-Request: 1").Want(t, http.StatusAccepted, status)
		}
		c.Post(hook, `[{"n":0},{"n":0}]`).Want(t, http.StatusAccepted, "ignored")
		c.Post("/webhook/noise", `[{"n":1}]`).Want(t, http.StatusAccepted, "ignored")

		assert.Equal(t, batchOf(`[{"n":1}]`, `[{"n":1}]`, `[{"n":500}]`), audit.AwaitHits(1)[0].Body)
		for _, hit := range up.AwaitHits(4) {
			assert.Equal(t, []string{`[{"n":1}]`, ""}, []string{hit.Body, hit.Header.Get("Content-Encoding")})
		}
		for _, name := range []string{route, route + ".careful"} {
			assert.Equal(t, "1|4", c.Events(name, "held")[0].Key)
		}
	})
}

func TestPartsThatShareAKeyAreToldApartByTheirPlaces(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t)
	c := guard(t, kit.Store{}, up, "split entry changes", "key json:entry.0.id", "on_conflict duplicate")
	c.Post(hook, `{"entry":[{"id":"a","changes":[1,2]}]}`).Want(t, http.StatusAccepted, "queued")
	c.Post(hook, `{"entry":[{"id":"b"},{"id":"a","changes":[1,2]}]}`).Want(t, http.StatusAccepted, "queued")
	c.AwaitIdle(route)
	up.WantEachOnce(`{"entry":[{"id":"a","changes":[1]}]}`, `{"entry":[{"id":"a","changes":[2]}]}`, `{"entry":[{"id":"b"}]}`)
}

func TestAFullBranchRefusesTheSenderUnlessItIsBestEffort(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := guard(t, store, up, longWait, "also must {\nto "+up.Addr+"\nmax_pending 2\n}", "also may {\nto "+up.Addr+"\nmax_pending 1\nbest_effort\n}")
		command(t, c, 0, "pause", route+".must", route+".may")
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
		c.Post(hook, kit.Payload("2")).Want(t, http.StatusOK, "delivered")
		wantProblem(t, c.Post(hook, kit.Payload("3")), http.StatusServiceUnavailable, "one of its branches")
		assert.Contains(t, command(t, c, 0, "pause", route), "go on: n8n.may, n8n.must")
		assert.Len(t, c.Events(route, ""), 2)
		assert.Equal(t, 1, metric(c, "copies_total", route+".may", `result="skipped"`))
	})
}

func TestPartsAndCopiesAreSpooledTogether(t *testing.T) {
	t.Parallel()
	server, up, branch := kit.StartRedis(t), kit.StartUpstream(t), kit.StartUpstream(t)
	c := guard(t, server.Store(), up, "on_store_error spool", "split .", "key json:0", "also b {\nto "+branch.Addr+"\n}")
	server.Kill()
	c.Post(hook, `[1,2]`).Want(t, http.StatusAccepted, "queued")
	c.Post(hook, `[2]`).Want(t, http.StatusAccepted, "duplicate")
	c.Post(hook, `{"0":3}`).Want(t, http.StatusAccepted, "queued")
	server.Start()
	for _, receiver := range []*kit.Upstream{up, branch} {
		receiver.AwaitHits(3)
		receiver.WantEachOnce(`[1]`, `[2]`, `{"0":3}`)
	}
}

func TestAChangeOfOptionsStrandsNothing(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		var broken atomic.Bool
		up := kit.StartUpstream(t, failWhile(&broken, "a-1"))
		c := guard(t, store, up, "wait 0", oneAttempt, "order_by json:order.id {\non_dead hold\n}")
		reload := func(options ...string) {
			c.Configure(config(store, up, options...))
			c.Reload()
		}
		dead := c.Post(hook, orderEvent("a", "1")).Ack(t).ID
		c.Post(hook, orderEvent("a", "2"))
		c.AwaitState(dead, "dead")
		reload("gather json:order.id {\nquiet 1h\n}")
		assert.Equal(t, orderEvent("a", "2"), up.AwaitHits(2)[1].Body)

		c.Post(hook, orderEvent("a", "3"))
		c.Post(hook, orderEvent("a", "4"))
		reload()
		c.AwaitIdle(route)
		assert.Equal(t, []string{orderEvent("a", "3"), orderEvent("a", "4")}, bodiesOf(up.WantHits(4)[2:]))
	})
}

func TestABulkReplayKeepsAGroupsOrder(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	up := kit.StartUpstream(t, failWhile(&broken, ""))
	c := guard(t, kit.Store{}, up, "wait 0", oneAttempt, "order_by json:order.id")
	var sent []string
	for n := range 10 {
		sent = append(sent, orderEvent("a", fmt.Sprint(n)))
		c.Post(hook, sent[n])
	}
	c.AwaitIdle(route)
	broken.Store(false)
	command(t, c, 0, "replay", "--all")
	c.AwaitIdle(route)
	assert.Equal(t, append(sent, sent...), bodiesOf(up.Hits()))
}

func TestLinesBatchesAndPausedPathsMoveToRedis(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	up := kit.StartUpstream(t, failWhile(&broken, "count"))
	settings := func(store kit.Store) kit.Config {
		s := config(store, up, "wait 0", "order_by json:order.id")
		s.Site += "hookguard /chat chat {\nto " + up.Addr + "\n" + oneAttempt + "\ngather path {\nmax_events 2\nquiet 1h\n}\n}\n"
		return s
	}
	c := kit.StartCaddy(t, settings(kit.Store{}))
	member := c.Post("/chat", kit.Payload("m1")).Ack(t).ID
	c.Post("/chat", kit.Payload("m2"))
	c.AwaitState(member, "dead")
	command(t, c, 0, "pause", route, "--path", "/webhook/first")
	sent := []string{orderEvent("a", "0")}
	c.Post("/webhook/first", sent[0])
	for n := 1; n < 40; n++ {
		if n == 30 {
			c.Configure(settings(kit.StartRedis(t).Store()))
			c.Reload()
		}
		sent = append(sent, orderEvent("a", fmt.Sprint(n)))
		c.Post(hook, sent[n]).Want(t, http.StatusAccepted, "queued")
	}
	kit.Eventually(t, "the move is done", func() bool { return strings.Contains(c.Logs(), "moved the file store's") })
	up.WantHits(1)
	command(t, c, 0, "resume", route, "--path", "/webhook/first")
	c.AwaitIdle(route)
	assert.Equal(t, sent, bodiesOf(up.Hits()[1:]))
	broken.Store(false)
	command(t, c, 0, "replay", "--route", "chat")
	c.AwaitState(member, "delivered")
}

func TestTheConsoleShowsTheFlow(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t)
	c := startWithConsole(t, config(kit.Store{}, up, "split .", "order_by json:0.who", "also all {\nto "+up.Addr+"\ngather path {\nmax_events 2\nquiet 1h\n}\n}"))
	b := openBrowser(t, c)
	b.Do(chromedp.Click("section > details > summary"), chromedp.SendKeys(`.fields input[name=path]`, hook+"\n"))
	b.Await(".path", "paused")
	first := c.Post(hook, fmt.Sprintf(`[{"who":%q},{"who":%[1]q}]`, hostile)).Ack(t).ID
	second, batch := c.Events(route, "")[0].ID, up.AwaitHits(1)[0].EventID()

	b.Do(chromedp.Navigate(b.base + "?event=" + second))
	b.Await("#flow", hostile)
	b.Await("#behind", first)
	b.inspect("flow", "?event="+second)
	b.Do(chromedp.Click("#part a"))
	b.Await(".rows", "waits for its path")
	b.Do(chromedp.Navigate(b.base + "?event=" + first))
	b.Await("#why", "Its path is paused")
	b.Do(chromedp.Click("#copies a"))
	b.Await("#copy-of", first)
	b.Do(chromedp.Navigate(b.base + "?event=" + batch))
	b.Await("h1", "batch of 2")
	b.Do(chromedp.Click("#members div:first-child a"))
	b.Await("#batch", batch)

	b.inspect("paths", "")
	b.Await("#behind", "1")
	b.Do(chromedp.Click(".path button"))
	c.AwaitState(second, "delivered")
}
