//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestAnAlertsLinkLeadsToTheReplay(t *testing.T) {
	onBothStores(t, useN8n, options{}, func(tr *trial) {
		tr.config.App += "\nconsole_url http://" + tr.c.Addr + "/console/"
		tr.config.Site += "\n" + kit.ConsoleLogin(tr.T, "/console/*") + "hookguard_console /console/*"
		tr.c.Configure(tr.config)
		tr.c.Reload()
		tr.onStep(func(*http.Request, int) int { return http.StatusUnauthorized })
		keys := tr.post("unreported", 1)
		kit.Within(tr.T, n8nPatience, "the failure is alerted", func() bool { return len(tr.alerts.Hits()) > 0 })
		var alert struct{ Link string }
		tr.NoError(json.Unmarshal([]byte(tr.alerts.Hits()[0].Body), &alert))
		failures := len(tr.sink.Runs("/step")[keys[0]])
		tr.onStep(func(*http.Request, int) int { return http.StatusOK })

		b := kit.OpenBrowser(tr.T, "http://"+kit.Login+"@"+tr.c.Addr+"/console/")
		b.Do(chromedp.Navigate(alert.Link))
		b.Await("h1", keys[0])
		b.Await("dd.mono", "Authorization failed - please check your credentials")
		b.Await("#plan", "A replay resumes execution")
		b.Do(chromedp.DoubleClick("button[value=replay]"))
		b.Await("#done", "replayed by pat")
		b.Await("#state", "delivered")
		tr.sink.wantRuns(keys, failures+1, 1)
	})
}
