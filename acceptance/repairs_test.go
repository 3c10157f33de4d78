package acceptance

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// headerAuth answers as n8n does for a webhook at one path, with Header Auth.
func headerAuth(path, secret string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			kit.Reply(http.StatusNotFound, `{"code":404,"message":"The requested webhook \"POST x\" is not registered."}`)(w, r)
		} else if r.Header.Get("X-Token") != secret {
			kit.Reply(http.StatusForbidden, "Authorization data is wrong!")(w, r)
		}
	}
}

func writeIn(t *testing.T, c *kit.Caddy, name, text string) string {
	path := filepath.Join(c.Dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestWaitingEventsAreSavedFromANewSecretAndPath(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, ch := kit.StartUpstream(t, headerAuth(hook, "zznew")), startChannel(t)
		store.Line += ch.line()
		c := guard(t, store, up, "wait 0", "scope header:X-Token", "order_by json:order")
		body := func(i int) string { return fmt.Sprintf(`{"webhookId":"%d","order":"a"}`, i) }
		post := func(i int) kit.Answer { return c.Post(hook+"?a=1", body(i), "X-Token: zzold", "X-Stale: 1") }
		dead := c.AwaitState(idOf(post(0)), "dead").ID
		ch.awaitText(`Path: /webhook/x.*amend --route n8n`)

		command(t, c, 0, "pause", route)
		var bodies []string
		for i := 1; i <= 30; i++ {
			post(i).Want(t, http.StatusAccepted, "queued")
			bodies = append(bodies, body(i))
		}
		bystander := idOf(c.Post("/webhook/other", "{}"))
		up.Script(headerAuth("/webhook/v2", "zznew"))

		assert.Contains(t, command(t, c, 1, "amend", "--route", route, "--new-path", "/webhook/v2"), "several paths")
		amend := []string{"amend", "--route", route, "--path", hook, "--new-path", "/webhook/v2", "--header", "@" + writeIn(t, c, "header", "X-Token: zznew\n"), "--remove-header", "x-stale"}
		assert.Regexp(t, `(?s)31 of 31 would be amended.*from the top`, command(t, c, 0, append(amend, "--dry-run")...))
		assert.Equal(t, hook+"?a=1", strings.ReplaceAll(c.Event(dead).Request.URI, "[redacted]", "1"))
		assert.Contains(t, command(t, c, 0, amend...), "31 of 31 amended")
		post(0).Want(t, http.StatusAccepted, "duplicate")
		assert.Equal(t, "/webhook/other", c.Event(bystander).Request.URI)
		command(t, c, 0, "erase", bystander)
		c.Kill()
		c.Start()
		command(t, c, 0, "resume", route)
		c.AwaitIdle(route)
		assert.Equal(t, bodies, bodiesOf(up.WantHits(31)[1:]))
		assert.Contains(t, command(t, c, 0, "replay", "--route", route, "--path", "/webhook/v2"), "1 of 1 replayed")
		c.AwaitState(dead, "delivered")
		for i := range 31 {
			post(i).Want(t, http.StatusOK, "duplicate")
		}
		last := up.WantHits(32)[31]
		assert.Equal(t, "/webhook/v2?a=1", last.URI)
		assert.Empty(t, last.Header.Get("X-Stale"))

		decisions := api(t, c, http.MethodGet, "/decisions?action=amend", "").Body
		assert.Equal(t, 31, strings.Count(decisions, `"changed":["header:X-Token","header:X-Stale","path"]`), decisions)
		assert.NotRegexp(t, "zzold|zznew", decisions+c.Logs()+ch.heard()+command(t, c, 0, "export"))
	})
}

func TestTheDocumentedSetUpOutlastsARotation(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, headerAuth("/webhook/orders-v2", "n8n-new"))
		c, settings := kit.NewCaddy(t), documented(t, "repairs.md", store, up)
		c.Env, settings.Site = []string{"SENDER_TOKEN=new", "OLD_SENDER_TOKEN=old"}, strings.Replace(settings.Site, "/run/secrets/n8n", writeIn(t, c, "secret", "n8n-old\n"), 1)
		c.Configure(settings)
		c.Start()
		id := c.AwaitState(idOf(c.Post("/webhook/orders", kit.Payload("k"), "X-Token: old")), "dead").ID
		writeIn(t, c, "secret", "n8n-new\n")
		command(t, c, 0, "replay", id)
		c.AwaitState(id, "delivered")
		c.Post("/webhook/orders", kit.Payload("k"), "X-Token: new").Want(t, http.StatusOK, "duplicate")
		c.Post("/webhook/orders", kit.Payload("stranger")).Want(t, http.StatusUnauthorized, "unauthorized")
		for _, method := range []string{http.MethodGet, http.MethodOptions, http.MethodPut} {
			kit.Send(t, c.Request(method, "/webhook/orders", "", "Origin: https://a.test", "Access-Control-Request-Method: POST"))
		}
		up.WantHits(2)
	})
}

func asStripe(secret, body string) string {
	now := fmt.Sprint(time.Now().Unix())
	return "Stripe-Signature: t=" + now + ",v1=" + hexMAC(secret, now+"."+body)
}

// picky takes only a body that has a number for its amount, and that Stripe's signature fits.
func picky(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	stamp, signature, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Stripe-Signature"), "t="), ",v1=")
	if signature != hexMAC("whsec_a", stamp+"."+string(body)) {
		w.WriteHeader(http.StatusUnauthorized)
	} else if gjson.GetBytes(body, "amount").Type != gjson.Number {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func TestAMalformedFieldIsCorrectedAndRun(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, picky)
		c := guard(t, store, up, "provider stripe whsec_a", oneAttempt, "max_body 200KB")
		malformed, corrected := `{"id":"evt_1","amount":"zzbody"}`, `{"id":"evt_1","amount":12,"pad":"`+strings.Repeat("x", 150_000)+`"}`
		send := func() kit.Answer { return c.Post(hook, malformed, asStripe("whsec_a", malformed)) }
		dead := c.AwaitState(idOf(send()), "dead")
		endpoint := "/hookguard/events/" + dead.ID + "/amend"
		for request, mention := range map[string]string{
			`{}`: "changes nothing", `{"body":"{"}`: "not valid json", `{"path":""}`: "empty", `{"path":"/a/../rest"}`: "dot segment", `{"path":"/a?b"}`: "no query",
			`{"headers":{"Host":"a"}}`: "can't be amended", `{"headers":{"Hookguard-Event-Id":"a"}}`: "can't be amended", `{"headers":{"A":"b\r\nC: d"}}`: "one line",
			`{"headers":{"a":"1","A":null}}`: "twice", `{"body":"` + strings.Repeat("1", 200_001) + `"}`: "max_body", `{"header":{}}`: "unknown field",
		} {
			wantProblem(t, c.Admin(http.MethodPost, endpoint, request), http.StatusBadRequest, mention)
		}
		wantProblem(t, c.Admin(http.MethodPost, "/hookguard/events/amend?route=n8n", `{"body":"{}"}`), http.StatusBadRequest, "by an event's id")
		wantProblem(t, c.Admin(http.MethodPost, "/hookguard/events/amend", `{"headers":{"A":"b"}}`), http.StatusBadRequest, "without a filter")

		api(t, c, http.MethodPost, "/events/"+dead.ID+"/amend", `{"body":"\ufeff{\"amount\":\"still wrong\"}\r\n","version":"`+dead.Version+`"}`)
		wantProblem(t, c.Admin(http.MethodPost, endpoint, `{"body":"{}","version":"`+dead.Version+`"}`), http.StatusConflict, "has changed")
		file := writeIn(t, c, "body.json", corrected)
		assert.Regexp(t, `(?s)amended, and is still dead.*from the top`, command(t, c, 0, "amend", dead.ID, "--body", file))
		assert.Contains(t, command(t, c, 0, "amend", dead.ID, "--body", file), "like that already")
		send().Want(t, http.StatusOK, "duplicate")
		assert.Equal(t, dead.ErrorGroup, c.Event(dead.ID).ErrorGroup)

		command(t, c, 0, "backup", "saved")
		restored := guard(t, kit.Store{}, kit.NewUpstream(t))
		command(t, restored, 0, "restore", filepath.Join(c.Dir, "saved"))
		assert.Equal(t, corrected+malformed, command(t, restored, 0, "show", dead.ID, "--body")+command(t, restored, 0, "show", dead.ID, "--first-body"))

		command(t, c, 0, "replay", dead.ID)
		assert.Equal(t, "evt_1", c.AwaitState(dead.ID, "delivered").Key)
		send().Want(t, http.StatusOK, "duplicate")
		assert.Equal(t, []string{malformed, corrected}, bodiesOf(up.WantHits(2)))
		assert.Contains(t, command(t, c, 5, "amend", dead.ID, "--header", "A: b"), "only a dead, held or pending")

		assert.Contains(t, command(t, restored, 0, "erase", "--text", "zzbody"), "1 of 1 erased")
		command(t, restored, 0, "compact")
		assert.Empty(t, markersIn(t, filepath.Join(restored.Dir, "data")))
		command(t, c, 0, "erase", dead.ID)
		assert.NotContains(t, unzippedBackup(t, c)+api(t, c, http.MethodGet, "/events/"+dead.ID, "").Body, "first_request")
	})
}

func TestAmendingAndReportingInABrowser(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t, picky)
	c := startWithConsole(t, config(kit.Store{}, up, "provider stripe whsec_a", oneAttempt))
	malformed := "\n{\n\"id\": \"</textarea>\",\n\"amount\": \"12\"\n}"
	id := c.AwaitState(idOf(c.Post(hook, malformed, asStripe("whsec_a", malformed))), "dead").ID
	b := openBrowser(t, c)
	b.Do(chromedp.Navigate(b.base+"?event="+id), chromedp.Click("#amend summary"))
	b.Await("#amend", "from the top")
	b.Eval(`document.querySelector("[name=body]").value = document.querySelector("[name=body]").value.replace('"12"', "12")`)
	b.Do(chromedp.Click("button[value=amend]"))
	b.Await("#done", "by pat")
	for name, query := range map[string]string{"amended": "?event=" + id, "amend-all": "?view=confirm&action=amend&route=n8n", "report": "?view=report"} {
		b.inspect(name, query)
	}
	b.Do(chromedp.Navigate(b.base+"?event="+id), chromedp.Click("button[value=replay]"))
	b.Await("#state", "delivered")
	assert.Equal(t, strings.Replace(malformed, `"12"`, "12", 1), up.WantHits(2)[1].Body)
	b.Do(chromedp.Navigate(b.base + "?view=report&since=1d"))
	b.Await(".received", "1")

	b.Do(chromedp.Navigate(b.base), chromedp.Click("#all summary"), chromedp.SendKeys("[name=for]", "1h"), chromedp.SendKeys("#all [name=note]", hostile), chromedp.Click("#all button[value=pause]"))
	b.Await("main", "from now: "+hostile)
	b.inspect("paused", "")
}

func TestAWrongSecretAlertsAndStatusShowsWhichMatches(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, ch, c := kit.StartUpstream(t), startChannel(t), kit.NewCaddy(t)
		store.Line += ch.line() + "\nalert_when {\nfor 0\n}\n"
		secret := writeIn(t, c, "secret", "whsec_typo")
		configure := func(secrets string) {
			settings := config(store, up, "provider stripe "+secrets)
			settings.Site += namedRoute("scanned", up, "provider stripe whsec_a", "max_body 100") + namedRoute("large", up, "max_body 100") +
				namedRoute("full", kit.NewUpstream(t), "max_pending 1")
			c.Configure(settings)
		}
		configure("{file." + secret + "} whsec_old")
		c.Start()
		sent := 0
		send := func(secret string) kit.Answer {
			sent++
			body := fmt.Sprintf(`{"id":"evt_%d"}`, sent)
			return c.Post(hook, body, asStripe(secret, body))
		}
		require.True(t, send("whsec_old").OK())
		for range 25 {
			c.Post("/scanned", "{}").Want(t, http.StatusUnauthorized, "unauthorized")
			c.Post("/scanned", strings.Repeat("x", 200)).Want(t, http.StatusRequestEntityTooLarge, "invalid")
		}
		for range 25 {
			send("whsec_new").Want(t, http.StatusUnauthorized, "unauthorized")
			c.Post("/large", strings.Repeat("x", 200))
			c.Post("/full", "{}")
		}
		for name, fix := range map[string]string{route: "signature.*reload --force", "large": "max_body", "full": "max_pending"} {
			ch.awaitText(`"route":"` + name + `","cause":"refused".*` + fix)
		}
		assert.Empty(t, ch.messages("scanned"))
		assert.Regexp(t, `n8n: secret 1 has never matched since .*\nn8n: secret 2 last matched at`, command(t, c, 0, "status"))

		writeIn(t, c, "secret", "whsec_new")
		_, stderr, err := c.Run("reload", "--config", "Caddyfile")
		require.NoError(t, err, stderr)
		send("whsec_new").Want(t, http.StatusUnauthorized, "unauthorized")
		c.Reload()
		require.True(t, send("whsec_new").OK())
		secrets := func() string {
			return gjson.Get(api(t, c, http.MethodGet, "/routes", "").Body, `routes.#(name=="n8n").secrets.#.last_match`).Raw
		}
		before := gjson.Parse(secrets()).Array()
		require.True(t, before[0].Time().Compare(before[1].Time()) >= 0, before)

		configure("whsec_next whsec_old whsec_new")
		c.Restart()
		assert.Equal(t, fmt.Sprintf("[null,%s,%s]", before[1].Raw, before[0].Raw), secrets())
		assert.NotContains(t, ch.heard()+c.Logs()+unzippedBackup(t, c), "whsec_")
	})
}
