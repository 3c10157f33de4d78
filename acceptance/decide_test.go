package acceptance

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const refund = "/webhook/refund"

// twice makes the same request to the admin API twice at once, and once more when the route is idle. It returns how many were answered as repeats.
func twice(t *testing.T, c *kit.Caddy, path, body, want string) (repeats int) {
	t.Helper()
	answers := make([]kit.Answer, 3)
	var both sync.WaitGroup
	for i := range 2 {
		both.Go(func() {
			answers[i], _ = kit.Try(kit.NewRequest(t, http.MethodPost, "http://"+c.AdminAddr+"/hookguard"+path, body))
		})
	}
	both.Wait()
	c.AwaitIdle(route)
	answers[2] = c.Admin(http.MethodPost, "/hookguard"+path, body)
	for _, answer := range answers {
		require.Equal(t, http.StatusOK, answer.Code, "%s: %v", path, answer)
		assert.Contains(t, answer.Body, want)
		repeats += strings.Count(answer.Body, `"repeated":true`)
	}
	return repeats
}

func TestADecisionTakesEffectOnce(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, kit.Reply(http.StatusInternalServerError, "no"))
		options := []string{"retry {\nat_most_once\n}", "breaker off", longWait, "require_approval " + refund}
		c := guard(t, store, up, options...)
		decide := func(id, action, more string) {
			t.Helper()
			assert.Equal(t, 2, twice(t, c, "/events/"+id+"/"+action, fmt.Sprintf(`{"version":%q%s}`, c.Event(id).Version, more), id))
		}
		dead := idOf(c.Post(hook, kit.Payload("dead")))
		seen := c.AwaitState(dead, "dead").Version
		decide(dead, "replay", "")
		c.AwaitState(dead, "dead")
		assert.Contains(t, command(t, c, 0, "replay", dead, "--version", seen), "was replayed already")
		assert.Contains(t, command(t, c, 5, "discard", dead, "--version", seen), "has changed since it was shown")
		up.WantHits(2)

		up.Script()
		paid := idOf(c.Post(refund, kit.Payload("paid")))
		decide(paid, "approve", "")
		decide(paid, "replay", `,"force":true`)
		up.WantHits(4)
		assert.Regexp(t, `(?s)Decision +approve by.*Decision +replay by`, command(t, c, 0, "show", paid))

		for i := range 3 {
			c.Post(refund, kit.Payload(fmt.Sprint(i)))
		}
		asOf := time.Now().UTC().Format(time.RFC3339Nano)
		assert.Equal(t, 2, twice(t, c, "/events/approve?as_of="+asOf, "", `"matched":3,"done":3,"skipped":{}`))
		up.WantHits(7)

		c.Configure(config(store, up, append(options, "history 0")...))
		c.Reload()
		decide(dead, "discard", "")
		up.WantHits(7)
	})
}

// submitTwice posts an element's form, waits for the answer, and then clicks it: a double click whose first half has done its work.
func (b browser) submitTwice(selector string) {
	b.Helper()
	b.Eval(fmt.Sprintf(`const button = document.querySelector(%q);
		fetch(new URL(button.form.getAttribute("action"), location.origin + location.pathname), {method: "POST", body: new URLSearchParams(new FormData(button.form, button))})
			.then(() => button.click())`, selector))
}

func TestDecidingInABrowser(t *testing.T) {
	t.Parallel()
	up, told := kit.StartUpstream(t), kit.StartUpstream(t)
	c := startWithConsole(t, config(kit.Store{}, up, oneAttempt, "on_failure {\nreverse_proxy "+told.Addr+"\n}", longWait, "history 1", "require_approval "+refund))
	b := openBrowser(t, c)
	open := func(id string) { b.Do(chromedp.Navigate(b.base + "?event=" + id)) }

	first := idOf(c.Post(refund, `{"webhookId":"r1","amount":10,"currency":"EUR"}`))
	c.Post(refund, `{"currency":"EUR","amount":10,"webhookId":"r1"}`).Want(t, http.StatusAccepted, "duplicate")
	second := idOf(c.Post(refund, `{"webhookId":"r1","amount":99,"currency":"EUR"}`).Want(t, http.StatusAccepted, "conflict"))
	assert.Contains(t, told.AwaitHits(1)[0].Body, `{"at":"amount","first":"10","this":"99"}`)
	command(t, c, 0, "replay", second)
	for _, id := range []string{first, second} {
		open(id)
		b.Await("#warning", "a different body")
	}
	b.Do(chromedp.Navigate(b.base + "?view=confirm&action=approve&state=held&until=now"))
	b.Await("h1", "1 event?")
	b.Await("#filter", "Until")
	b.Await("#sample", "r1")
	b.Await(".warning", "Sharing their key")
	b.Await(".skipped", "approve it by itself")
	b.inspect("approve", "?view=confirm&action=approve&state=held&until=now")
	b.submitTwice("#confirm")
	b.Await("#result", "1 event approved")
	b.Await("#repeated", "done once")
	c.AwaitState(first, "delivered")

	open(first)
	b.Do(chromedp.Click("input[name=force]"))
	b.submitTwice("button[value=replay]")
	b.Await("#done", "replayed by pat")
	b.Await("#done", "done once")
	b.Await("#state", "delivered")
	assert.Equal(t, "approve,replay", b.Eval(`[...document.querySelectorAll(".decision b")].map(b => b.textContent)`))
	assert.Contains(t, up.WantHits(2)[1].Body, `"amount":10`)

	c.Post(hook, kit.Payload("pushes the first out of the history"))
	kit.Eventually(t, "the first has left the history", func() bool { return c.Event(first).BodyGone })
	b.inspect("conflict", "?event="+second)
	b.Await("#warning", "has run already")
	assert.Equal(t, "amount,10,99", b.Eval(`[...document.querySelectorAll("#differences td")].map(td => td.textContent)`))
	assert.Regexp(t, `amount +10 +99`, command(t, c, 0, "show", second))
	b.Do(chromedp.Click("#first a"))
	b.Await("#why", "its body is gone")

	open(second)
	b.Eval(`addEventListener("submit", e => { if (!e.submitter?.dataset.meant) { e.preventDefault(); document.title = "submitted" } })`)
	b.Do(chromedp.SendKeys("input[name=note]", "the wrong amount\r"))
	assert.NotEqual(t, "submitted", b.Eval(`document.title`), "Enter in the note does nothing")
	b.Eval(`document.querySelector("button[value=discard]").dataset.meant = true`)
	b.Do(chromedp.Click("button[value=discard]"))
	b.Await("h1", "discard this event?")
	assert.Equal(t, "held", c.Event(second).State)
	b.submitTwice("#confirm")
	b.Await("#result", "The event is discarded")
	assert.Equal(t, 1, strings.Count(api(t, c, http.MethodGet, "/decisions?key=r1", "").Body, "the wrong amount"))

	// An event that has not run lets go of its key, so that its sender's next copy is delivered.
	up.Script(kit.Reply(http.StatusBadRequest, "no"), kit.Reply(http.StatusOK, ""))
	command(t, c, 0, "pause", route)
	letter := idOf(c.Post(hook, kit.Payload("again")))
	open(letter)
	b.Await("#why", "Its route is paused.")
	command(t, c, 0, "resume", route)
	b.Await("#state", "dead")
	c.Post(hook, kit.Payload("again")).Want(t, http.StatusOK, "delivered")
	open(letter)
	b.Await("#warning", "A copy has come since")
	assert.Equal(t, "discard,amend,erase", b.Eval(`[...document.querySelectorAll("button[name=action]")].map(b => b.value)`))
	b.Do(chromedp.Click("form:not(#amend) > details > summary"), chromedp.Click("button[value=erase]"))
	b.Await("h1", "erase this event?")
	b.Do(chromedp.Click("#confirm"))
	b.Await("#result", "The event is erased")
	b.Do(chromedp.Click("button[value=compact]"))
	b.Await("#result", "compacted")
}

func TestDeadLettersAreReviewedByTheirErrors(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusInternalServerError)
		if strings.Contains(string(body), "slow") {
			fmt.Fprintf(w, "The request timed out after %d ms", 1000+len(body))
		} else {
			fmt.Fprintf(w, "TypeError: no account for Marchetti at line %d", len(body))
		}
	})
	c := startWithConsole(t, config(kit.Store{Line: "triage rules"}, up, oneAttempt, "breaker off", "wait 0"))
	for i := range 300 {
		c.Post(hook, fmt.Sprintf(`{"webhookId":"k%d","kind":%q}`, i, []string{"slow", "slow", "Marchetti"}[i%3]))
	}
	c.AwaitIdle(route)
	var groups struct {
		Errors []struct {
			Group  string    `json:"error_group"`
			Count  int       `json:"count"`
			Error  string    `json:"error"`
			Sample kit.Event `json:"sample"`
		} `json:"errors"`
	}
	api(t, c, http.MethodGet, "/errors?route="+route, "").Decode(t, &groups)
	require.Len(t, groups.Errors, 2)
	slow, broken := groups.Errors[0], groups.Errors[1]
	assert.Equal(t, []any{200, 100, broken.Group}, []any{slow.Count, broken.Count, broken.Sample.ErrorGroup})
	assert.Regexp(t, `^TypeError: no account for \[redacted\] at line \d+$`, broken.Error)
	assert.Regexp(t, slow.Group+` +n8n +200 .*timed out`, command(t, c, 0, "errors"))
	assert.Regexp(t, `(?s)needs attention.*Top causes.*<b>300</b>.*<b>200</b> status 500: The request timed out.*<b>100</b> status 500: TypeError`, consolePage(t, c, "").Body)
	assert.Regexp(t, `(?s)>200</span>.*timed out.*action=replay&amp;error=`+slow.Group+`.*>100</span>.*TypeError`, consolePage(t, c, "?view=review").Body)

	assert.Contains(t, command(t, c, 0, "export", "--cases"), "no cases to export")
	command(t, c, 0, "replay", broken.Sample.ID, "--category", "TRANSIENT")
	c.AwaitIdle(route)
	command(t, c, 0, "discard", broken.Sample.ID, "--category", "LOGIC", "--who", "sam")
	up.Script()
	assert.Contains(t, command(t, c, 0, "replay", "--error", slow.Group, "--category", "TRANSIENT"), "200 of 200 replayed")
	c.AwaitIdle(route)
	assert.Equal(t, 99, c.Route(route).Dead)
	up.WantHits(501)

	// The corrected label counts once, and the page agrees with triage-eval.
	command(t, c, 0, "discard", find(t, c, "key=k2").Events[0].ID, "--category", "UNKNOWN")
	cases := filepath.Join(t.TempDir(), "cases.jsonl")
	require.NoError(t, os.WriteFile(cases, []byte(consolePage(t, c, "?view=cases").Body), 0o600))
	score := regexp.MustCompile(`accuracy: \d+ of (\d+) \((.*)\)`).FindStringSubmatch(command(t, c, 0, "triage-eval", cases))
	assert.Equal(t, []string{"5", "80.0%"}, score[1:])
	decisions := consolePage(t, c, "?view=triage").Body
	assert.Regexp(t, `(?s)id="labelled">`+score[1]+`<.*id="right">`+score[2], decisions)

	rows := 0
	for query := "?view=triage&action=replay"; query != ""; {
		shown := consolePage(t, c, query).Body
		rows, query = rows+strings.Count(shown, `class="row"`), ""
		if older := regexp.MustCompile(`id="older" href="(.*?)"`).FindStringSubmatch(shown); older != nil {
			query = html.UnescapeString(older[1])
		}
	}
	assert.Equal(t, 201, rows)
	assert.Regexp(t, `^AT .*\n.* discard +sam +`+broken.Sample.ID+` +`+broken.Sample.Key+` +LOGIC +-\n$`, command(t, c, 0, "decisions", "--who", "sam"))
	assert.Equal(t, 2, strings.Count(consolePage(t, c, "?view=triage&key="+url.QueryEscape(broken.Sample.Key)).Body, `class="row"`))
}

func TestListsShowNoVerdictWithoutTriage(t *testing.T) {
	t.Parallel()
	c := startWithConsole(t, config(kit.Store{}, kit.StartUpstream(t, kit.Reply(http.StatusInternalServerError, "odd")), oneAttempt))
	id := c.AwaitState(idOf(c.Post(hook, kit.Payload("k"))), "dead").ID
	assert.Contains(t, consolePage(t, c, "?event="+id).Body, "no triage is configured")
	wantNoVerdict := func(view string) {
		page := consolePage(t, c, "?view="+view).Body
		assert.Contains(t, page, id, view)
		assert.NotContains(t, page, "UNKNOWN 0", view)
	}
	wantNoVerdict("review")
	wantNoVerdict("events")
	command(t, c, 0, "discard", id)
	wantNoVerdict("triage")
}

func TestAConfidenceIsNotRoundedUpToTheGate(t *testing.T) {
	t.Parallel()
	model := kit.StartUpstream(t, kit.Reply(http.StatusOK, `{"message":{"content":"{\"category\":\"TRANSIENT\",\"confidence\":0.699,\"reason\":\"r\"}"},"done":true}`))
	judge := kit.Store{Line: "triage ollama http://" + model.Addr + " {\nmodel m\nmin_confidence 0.7\n}"}
	c := startWithConsole(t, config(judge, kit.StartUpstream(t, kit.Reply(http.StatusInternalServerError, "odd")), oneAttempt))
	id := c.AwaitState(idOf(c.Post(hook, kit.Payload("k"))), "dead").ID
	assert.Regexp(t, `TRANSIENT 0\.69<.*low confidence`, consolePage(t, c, "?event="+id).Body)
	command(t, c, 0, "discard", id)
	decisions := consolePage(t, c, "?view=triage").Body
	assert.Contains(t, decisions, "TRANSIENT 0.69<")
	assert.Contains(t, decisions, "no cases to export")
	assert.Equal(t, http.StatusConflict, consolePage(t, c, "?view=cases").Code)
}
