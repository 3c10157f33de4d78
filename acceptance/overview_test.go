package acceptance

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestTheOverviewSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	up, store := kit.StartUpstream(t, kit.Reply(http.StatusTooManyRequests, "", "Retry-After: 3600")), kit.StartRedis(t).Store()
	settings := config(store, up, "wait 0", "on_store_error spool", "require_approval "+refund)
	settings.Site += "hookguard /signed signed {\nto " + up.Addr + "\nprovider github s\n}\nhookguard /strict strict {\nto " + up.Addr + "\n}\n"
	c := startWithConsole(t, settings)
	overview := func() string { return consolePage(t, c, "").Body }
	assert.Equal(t, 3, strings.Count(overview(), ">healthy<"))

	awaitAttempts(t, c, idOf(c.Post(hook, kit.Payload("backing off"))), 1)
	held := idOf(c.Post(refund, kit.Payload("held")))
	kit.Eventually(t, "the longest wait counts an event that is not due", func() bool { return regexp.MustCompile(`id="wait"><b>[1-9]`).MatchString(overview()) })
	backlog := regexp.MustCompile(`id="backlog" href="(.*?)"><b>2<`).FindStringSubmatch(overview())
	require.NotNil(t, backlog)
	assert.Equal(t, 2, strings.Count(consolePage(t, c, backlog[1]).Body, `class="row"`))
	command(t, c, 0, "pause", route)
	assert.Contains(t, consolePage(t, c, "?event="+held).Body, "Its route is paused.")

	c.Post("/signed", "{}").Want(t, http.StatusUnauthorized, "unauthorized")
	require.NoError(t, store.Redis.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	enqueue(t, c, 2)
	wantRefused(t, c.Post("/strict", kit.Payload("k")))
	shown := overview()
	assert.Regexp(t, `(?s)in the spool, which the store has yet to take: 2.*were unauthorized.*: 1.*were refused.*store.*large uploads.*full.*secret: 1`, shown)
	assert.NotContains(t, shown, ">healthy<")
	assert.NotContains(t, shown, "No traffic")
	assert.Contains(t, command(t, c, 2, "status", "--check"), "signed: Requests in the last 5 minutes that were unauthorized")

	store.Redis.Signal(syscall.SIGSTOP)
	var pages sync.WaitGroup
	for _, query := range []string{"", "?view=events", "?view=review", "?view=triage", "?event=" + held, "?view=confirm&action=replay"} {
		pages.Go(func() {
			answer, err := kit.Try(c.Request(http.MethodGet, consolePath+query, "", signedIn))
			assert.NoError(t, err)
			assert.Equal(t, http.StatusServiceUnavailable, answer.Code, query)
			assert.Contains(t, answer.Body, "The store is not answering", query)
			assert.NotRegexp(t, "timeout|deadline|127.0.0.1", answer.Body)
		})
	}
	wantProblem(t, c.Discard(held), http.StatusServiceUnavailable, "the store is not answering")
	pages.Wait()
}

func TestASilentPathAlerts(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		channel := kit.StartUpstream(t)
		store.Line += "alert webhook http://" + channel.Addr + "\nalert_interval 1s\n"
		up := kit.StartUpstream(t)
		c := guard(t, store, up, "expect 1s "+refund, "expect 1h")
		c.Post(hook, kit.Payload("elsewhere"))
		assert.Regexp(t, `"path":"/webhook/refund","cause":"silent".*"resolved":false`, channel.AwaitHits(1)[0].Body)
		assert.Contains(t, command(t, c, 2, "status", "--check"), "no event on /webhook/refund for 1s")
		kit.Eventually(t, "events end the silence", func() bool {
			c.Post(refund, kit.Payload(time.Now().String()))
			return regexp.MustCompile(`"cause":"silent".*"resolved":true`).MatchString(strings.Join(bodiesOf(channel.Hits()), "\n"))
		})
	})
}
