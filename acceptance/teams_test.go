package acceptance

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/crypto/bcrypt"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// documented returns the first Caddyfile of a page of the docs, with its site on loopback and its upstream at up.
func documented(t *testing.T, page string, store kit.Store, up *kit.Upstream) kit.Config {
	text, err := os.ReadFile(filepath.Join(kit.Root(t), "docs", page))
	require.NoError(t, err)
	found := regexp.MustCompile("(?s)```caddyfile\n(?:{\n\thookguard {\n(.*?)\n\t}\n}\n\n)?hooks.example.com {\n(.*?)\n}\n```").FindStringSubmatch(string(text))
	require.NotNil(t, found, page)
	return kit.Config{App: store.Line + found[1] + "\n", Site: strings.ReplaceAll(found[2], "localhost:5678", up.Addr) + "\n"}
}

func (ch channel) heard() string { return strings.Join(bodiesOf(ch.Hits()), "\n") }

func (ch channel) awaitText(pattern string) {
	ch.t.Helper()
	kit.Eventually(ch.t, "an alert matches "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(ch.heard()) })
}

func TestEachClientHearsOfAndSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, ops, acme, globex := kit.StartUpstream(t, kit.Reply(http.StatusBadRequest, "no")), startChannel(t), startChannel(t), startChannel(t)
		settings := documented(t, "teams.md", store, up)
		hash, err := bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost)
		require.NoError(t, err)
		settings.App += noGrouping + "\nreview {\nevery 1s\n}\n"
		settings.Site = regexp.MustCompile(`\$2a\S+`).ReplaceAllLiteralString(settings.Site, string(hash))
		settings.Site = strings.NewReplacer("# caddy hash-password", "eve "+string(hash), "acme {", "acme {\nwait 0\nalso crm {\nto "+up.Addr+"\n}", "globex {", "globex {\nwait 0").Replace(settings.Site)
		c := kit.StartCaddy(t, settings, "OPS_SLACK_URL=http://"+ops.Addr, "ACME_SLACK_URL=http://"+acme.Addr, "GLOBEX_DISCORD_URL=http://"+globex.Addr)
		ofAcme := c.AwaitState(idOf(c.Post("/webhook/acme/a", kit.Payload("key-of-acme"))), "dead").ID
		ofGlobex := c.AwaitState(idOf(c.Post("/webhook/globex/g", kit.Payload("key-of-globex"))), "dead").ID

		acme.awaitText("key-of-acme")
		acme.awaitText("1 dead on acme, 1 dead on acme.crm\\.")
		acme.awaitText("Route acme.crm")
		globex.awaitText("key-of-globex")
		globex.awaitText("1 dead on globex")
		ops.awaitText("acme.crm, 1 dead on globex")
		assert.NotContains(t, acme.heard(), "globex")
		assert.NotContains(t, globex.heard(), "acme")

		as := func(user, query, form string) kit.Answer {
			method := http.MethodPost
			if form == "" {
				method = http.MethodGet
			}
			return kit.Send(t, c.Request(method, "/console/"+query, form, "Content-Type: application/x-www-form-urlencoded",
				"Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(user+":pw"))))
		}
		wantProblem(t, as("eve", "", ""), http.StatusForbidden, "no access")
		list := as("ann", "?view=events", "").Body
		assert.Equal(t, 2, strings.Count(list, `class="row"`))
		assert.NotContains(t, list, "globex")
		up.Script()
		assert.Equal(t, http.StatusNotFound, as("ann", "?event="+ofGlobex, "action=replay").Code)
		assert.Equal(t, http.StatusOK, as("gus", "?event="+ofGlobex, "").Code)
		assert.Equal(t, http.StatusForbidden, as("gus", "?event="+ofGlobex, "action=replay").Code)
		assert.Equal(t, http.StatusSeeOther, as("ann", "?event="+ofAcme, "action=replay").Code)
		c.AwaitState(ofAcme, "delivered")
		assert.Equal(t, "dead", c.Event(ofGlobex).State)
		assert.NotContains(t, c.Logs(), "no alert channel hears")

		settings.App = strings.NewReplacer("alert slack {env.OPS_SLACK_URL}", "", "routes globex", "routes globx").Replace(settings.App)
		settings.Site = strings.Replace(settings.Site, "act acme", "act acne", 1)
		c.Configure(settings)
		c.Reload()
		checkup := command(t, c, 0, "doctor", "--quiet")
		for _, gap := range []string{"no alert channel hears of route globex", "no alert channel hears of the store", "discord names routes that are not configured: globx", "ann names routes that are not configured: acne"} {
			assert.Contains(t, checkup, gap)
			kit.Eventually(t, "the log has "+gap, func() bool { return strings.Contains(c.Logs(), gap) })
		}
	})
}

// byBody answers 500 to a body that has "flaky" the first time, and always to one that has "broken", and 422 to "invalid".
func byBody(w http.ResponseWriter, r *http.Request) {
	switch body, _ := io.ReadAll(r.Body); {
	case strings.Contains(string(body), "broken"), strings.Contains(string(body), "flaky") && r.Header.Get("Hookguard-Attempt") == "1":
		w.WriteHeader(http.StatusInternalServerError)
	case strings.Contains(string(body), "invalid"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}

func TestTheReportEqualsAnOwnCountOverInstancesAndARestart(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, byBody)
		settings := config(store, up, longWait, "history 3", "max_body 1KB", "breaker off", "retry {\nattempts 2\nbase 10ms\n}", "ignore @noise")
		settings.Site += "@noise query noise=*\n" + namedRoute("failing", up) + namedRoute("idle", up) +
			namedRoute("parts", up, "split items", "key json:items.0.id", "gather path {\nquiet 1h\nmax_wait 1h\nmax_events 3\n}", "ignore @skip") +
			"@skip expression `{hookguard.json.items.0.id} == \"skip\"`\n"
		first := kit.StartCaddy(t, settings)
		instances := []*kit.Caddy{first, first}
		if store.Redis != nil {
			instances[1] = kit.StartCaddy(t, settings)
		}
		began, own, sent := time.Now(), map[string]int{}, 0
		post := func(path, body, want string, counts ...string) {
			sent++
			answer := instances[sent%2].Post(path, body)
			require.Equal(t, want, answer.Status(), body)
			for _, name := range counts {
				own[name]++
			}
		}
		round := func(prefix string) {
			for i := range 7 {
				post(hook, kit.Payload(fmt.Sprint(prefix, i)), "delivered", "received", "delivered")
				post(hook, kit.Payload(fmt.Sprint("a", i)), "duplicate", "duplicates")
			}
			for i := range 2 {
				post(hook, kit.Payload(fmt.Sprint(prefix, "flaky", i)), "delivered", "received", "retried", "delivered")
				post(hook, kit.Payload(fmt.Sprint(prefix, "invalid", i)), "rejected", "received", "rejected")
				post(hook+"?noise=1", "{}", "ignored", "ignored")
				post(hook, strings.Repeat("x", 2000), "invalid", "refused")
			}
			post(hook, `{"webhookId":"`+prefix+`0","other":1}`, "conflict", "received", "dead")
			post(hook, `{"webhookId":"`+prefix+`0","other":1}`, "conflict", "duplicates")
		}
		round("a")
		first.AwaitState(postTo(t, first, "failing", "broken"), "dead")
		first.Post("/parts", `{"items":[{"id":"1"},{"id":"skip"},{"id":"2"}]}`).Want(t, http.StatusAccepted, "queued")
		first.Restart()
		round("b")
		first.Post("/parts", `{"items":[{"id":"2"},{"id":"3"}]}`).Want(t, http.StatusAccepted, "queued")

		const columns = "[received,duplicates,ignored,refused,delivered,retried,dead,rejected]"
		want := fmt.Sprintf(`[[1,0,0,0,0,1,1,0],[0,0,0,0,0,0,0,0],[%d,%d,%d,%d,%d,%d,%d,%d],[3,1,1,0,3,0,0,0]]`,
			own["received"], own["duplicates"], own["ignored"], own["refused"], own["delivered"], own["retried"], own["dead"], own["rejected"])
		var got string
		defer func() { t.Logf("want %s, got %s", want, got) }()
		kit.Eventually(t, "the totals are the test's own", func() bool {
			got = api(t, first, http.MethodGet, "/report?since=1d", "").Body
			return gjson.Get(got, "routes.#."+columns).Raw == want
		})
		median, p95 := gjson.Get(got, "routes.2.median_seconds").Num, gjson.Get(got, "routes.2.p95_seconds").Num
		assert.True(t, 0 < median && median <= p95 && p95 >= 0.005 && p95 < time.Since(began).Seconds(), got)

		csv := command(t, first, 0, "report", "--since", "1d", "--route", route, "--route", "idle", "--csv")
		assert.Regexp(t, fmt.Sprintf(`^name,received,duplicates,.*,p95_seconds\nidle,0,0,0,0,0,0,0,0,,\nn8n,%d,%d,.*\n$`, own["received"], own["duplicates"]), csv)
		assert.Regexp(t, `(?s)^2020-02-01 to 2020-02-29.*kept for 400 days`, command(t, first, 0, "report", "--month", "2020-02"))
		assert.Regexp(t, `(?s)\nn8n +0 +0 .*Nothing was counted`, command(t, first, 0, "report", "--month", began.UTC().AddDate(0, 0, -45).Format("2006-01")))
		assert.Contains(t, command(t, first, 1, "report", "--month", "November"), "month:")
		command(t, first, 4, "report", "--route", "acne")
		command(t, first, 1, "report", "--route", "")
	})
}

func TestExportWarnsOfWhatHasLeftTheHistoryAndFiltersAddUp(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t)
		c := kit.StartCaddy(t, kit.Config{App: store.Line, Site: namedRoute("few", up, "history 2") + namedRoute("small", up, "history 100 1KB") + namedRoute("whole", up)})
		for _, name := range []string{"few", "small", "whole"} {
			for i := range 4 {
				c.Post("/"+name, fmt.Sprintf(`{"webhookId":"%d","pad":%q}`, i, strings.Repeat("x", 300)))
				c.AwaitIdle(name)
			}
		}
		export := func(args ...string) (events int, warned []string) {
			stdout, stderr, err := c.Run(append([]string{"hookguard", "export"}, args...)...)
			require.NoError(t, err, stderr)
			for _, match := range regexp.MustCompile(`Warning: route (\w+) `).FindAllStringSubmatch(stderr, -1) {
				warned = append(warned, match[1])
			}
			return strings.Count(stdout, "\n"), warned
		}
		_, warned := export("--since", "1h")
		assert.Equal(t, []string{"few", "small"}, warned)
		events, warned := export("--route", "whole", "--route", "few")
		assert.Equal(t, 6, events)
		assert.Equal(t, []string{"few"}, warned)
		for _, args := range [][]string{{"--route", "whole"}, {"--state", "dead"}, {"--route", "few", "--since", "now"}} {
			_, warned = export(args...)
			assert.Empty(t, warned, args)
		}

		assert.Len(t, find(t, c, "route=whole&route=few").Events, 6)
		assert.Contains(t, command(t, c, 0, "export", "--route", ""), "all routes")
		assert.Contains(t, command(t, c, 1, "discard", "--state", "dead", "--state", "held"), "given twice")
		wantProblem(t, c.Admin(http.MethodGet, "/hookguard/events?state=dead&state=held", ""), http.StatusBadRequest, "given twice")
		command(t, c, 4, "replay", "--route", "few", "--route", "none")
	})
}
