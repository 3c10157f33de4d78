package acceptance

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const (
	consolePath = "/ops/deep/"
	hostile     = `<img src=x onerror="document.title='pwned'">`
)

var signedIn = "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(kit.Login))

func withConsole(t *testing.T, up *kit.Upstream) *kit.Caddy {
	return startWithConsole(t, config(kit.Store{Line: "triage rules"}, up, "retry {\nattempts 2\nbase 10ms\n}", "breaker off", longWait, "require_approval /webhook/refund"))
}

func startWithConsole(t *testing.T, settings kit.Config) *kit.Caddy {
	settings.Site += "handle_path /ops/* {\n" + kit.ConsoleLogin(t, "") + "hookguard_console\n}\nhookguard_console /open"
	return kit.StartCaddy(t, settings)
}

type browser struct {
	kit.Browser
	base string
}

func openBrowser(t *testing.T, c *kit.Caddy) browser {
	return browser{kit.OpenBrowser(t, "http://"+kit.Login+"@"+c.Addr+consolePath), "http://" + c.Addr + consolePath}
}

// inspect checks a page at both widths, and saves pictures of it if SCREENSHOTS names a directory.
func (b browser) inspect(name, query string) {
	for width, scheme := range map[int64]string{1280: "light", 380: "dark"} {
		_, err := chromedp.Call(b.Tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(b, err)
		b.Do(chromedp.EmulateViewport(width, 700), chromedp.Navigate(b.base+query))
		sound, err := chromedp.Run(b.Tab, chromedp.Evaluate[bool](
			"document.documentElement.scrollWidth <= innerWidth && !document.images.length && getComputedStyle(document.body).display == 'flex'"))
		require.NoError(b, err)
		assert.True(b, sound, "%s at %d is styled, fits, and shows senders' HTML as text", name, width)
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.Tab, chromedp.FullScreenshot(100))
			require.NoError(b, err)
			require.NoError(b, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o644))
		}
	}
}

func TestConsoleInABrowser(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t, kit.Reply(529, `{"message":"Overloaded"}`))
	c := withConsole(t, up)
	b := openBrowser(t, c)
	b.inspect("empty", "?view=review")
	for i := range 7 {
		c.Post(hook, fmt.Sprintf(`{"webhookId":"order-%d","total":12.5,"items":[{"sku":"A1"}]}`, i)).Want(t, http.StatusAccepted, "dead")
	}
	up.Script(kit.Reply(http.StatusInternalServerError, "<script>x()</script>"))
	odd := c.Post(hook, fmt.Sprintf(`{"webhookId":%q}`, hostile)).Ack(t).ID
	c.Post("/webhook/refund", kit.Payload("refund-1")).Want(t, http.StatusAccepted, "queued")
	up.Script()

	b.Do(chromedp.Navigate(b.base), chromedp.KeyEvent("/"), chromedp.SetValue("input:focus", "order-3"), chromedp.KeyEvent("\r"))
	b.Await(".row", "order-3")
	b.Do(chromedp.KeyEvent("j"), chromedp.KeyEvent("\r"))
	b.Await("#verdict", "TRANSIENT")
	b.Do(chromedp.SetValue("select[name=category]", "TRANSIENT"), chromedp.SendKeys("input[name=note]", "quota raised"), chromedp.Click("button[value=replay]"))
	b.Await("#state", "delivered")
	assert.Contains(t, up.WantHits(17)[16].Body, "order-3")
	b.Do(chromedp.KeyEvent("d"))
	b.Await("#labelled", "1")
	b.Await("#right", "100.0%")
	b.Await(".row", "pat")

	for name, query := range map[string]string{
		"overview": "", "events": "?view=events", "event": "?event=" + odd, "review": "?view=review", "decisions": "?view=triage",
		"confirm": "?view=confirm&action=replay&route=n8n&cause=attempts_exhausted", "error": "?event=unknown",
	} {
		b.inspect(name, query)
	}
	b.Do(chromedp.Navigate(b.base + "?event=" + odd))
	b.Await("h1", hostile)
	b.Await("#verdict", "low confidence")

	b.Do(chromedp.Navigate(b.base+"?view=review"), chromedp.Click(".primary[href*=replay]"))
	b.Await("h1", "6 events")
	b.Do(chromedp.Click("#confirm"))
	b.Await("#result", "6 events replayed")
	up.AwaitHits(23)
}

func TestConsoleRefusals(t *testing.T) {
	t.Parallel()
	c := withConsole(t, kit.StartUpstream(t))
	get := func(path string, headers ...string) kit.Answer {
		return kit.Send(t, c.Request(http.MethodGet, path, "", headers...))
	}
	pause := func(headers ...string) int {
		return c.Post(consolePath, "action=pause&route=n8n", append(headers, "Content-Type: application/x-www-form-urlencoded")...).Code
	}
	wantProblem(t, get("/open", signedIn), http.StatusForbidden, "signed in")
	assert.Equal(t, http.StatusUnauthorized, pause())
	assert.Equal(t, http.StatusForbidden, pause(signedIn, "Origin: https://evil.test"))
	assert.Equal(t, http.StatusForbidden, pause(signedIn, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate"))
	assert.Equal(t, http.StatusForbidden, get(consolePath, signedIn, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: cors").Code)
	assert.NotContains(t, get(consolePath, signedIn, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate").Body, ">paused<")
	pause(signedIn)
	assert.Contains(t, get(consolePath, signedIn).Body, ">paused<")

	assert.Equal(t, http.StatusNotFound, get(consolePath+"?event=n8n_00000000000000000000", signedIn).Code)
	bad := get(consolePath+"?view=events&since=yesterday", signedIn)
	assert.Equal(t, http.StatusBadRequest, bad.Code)
	assert.Contains(t, bad.Body, "since:")
}
