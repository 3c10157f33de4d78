package acceptance

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const (
	consolePath = "/ops/deep/"
	hostile     = `<img src=x onerror="document.title='pwned'">`
)

var signedIn = "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("pat:secret"))

func withConsole(t *testing.T, up *kit.Upstream) *kit.Caddy {
	return startWithConsole(t, config(kit.Store{Line: "triage rules"}, up, "retry {\nattempts 2\nbase 10ms\n}", "breaker off", longWait, "require_approval /webhook/refund"))
}

func startWithConsole(t *testing.T, settings kit.Config) *kit.Caddy {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	settings.Site += fmt.Sprintf("handle_path /ops/* {\nbasic_auth {\npat %s\n}\nhookguard_console\n}\nhookguard_console /open", hash)
	return kit.StartCaddy(t, settings)
}

type browser struct {
	*testing.T
	ctx  context.Context
	base string
}

func openBrowser(t *testing.T, c *kit.Caddy) browser {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "the console's test needs Chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx, "http://" + c.Addr + consolePath}
	b.do(chromedp.Navigate("http://pat:secret@" + c.Addr + consolePath))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, steps...))
}

// await waits, across page loads, until an element shows a text.
func (b browser) await(selector, want string) {
	b.Helper()
	kit.Eventually(b, selector+" shows "+want, func() bool {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q)?.textContent || ''", selector)))
		return strings.Contains(text, want)
	})
}

// inspect checks a page at both widths, and saves pictures of it if SCREENSHOTS names a directory.
func (b browser) inspect(name, query string) {
	for width, scheme := range map[int64]string{1280: "light", 380: "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(b, err)
		b.do(chromedp.EmulateViewport(width, 700), chromedp.Navigate(b.base+query))
		sound, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](
			"document.documentElement.scrollWidth <= innerWidth && !document.images.length && getComputedStyle(document.body).display == 'flex'"))
		require.NoError(b, err)
		assert.True(b, sound, "%s at %d is styled, fits, and shows senders' HTML as text", name, width)
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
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

	b.do(chromedp.Navigate(b.base), chromedp.KeyEvent("/"), chromedp.SetValue("input:focus", "order-3"), chromedp.KeyEvent("\r"))
	b.await(".row", "order-3")
	b.do(chromedp.KeyEvent("j"), chromedp.KeyEvent("\r"))
	b.await("#verdict", "TRANSIENT")
	b.do(chromedp.SetValue("select[name=category]", "TRANSIENT"), chromedp.SendKeys("input[name=note]", "quota raised"), chromedp.Click("button[value=replay]"))
	b.await("#state", "delivered")
	assert.Contains(t, up.WantHits(17)[16].Body, "order-3")
	b.do(chromedp.KeyEvent("d"))
	b.await("#labelled", "1")
	b.await("#right", "100%")
	b.await(".row", "pat")

	for name, query := range map[string]string{
		"overview": "", "events": "?view=events", "event": "?event=" + odd, "review": "?view=review", "decisions": "?view=triage",
		"confirm": "?view=confirm&action=replay&route=n8n&cause=attempts_exhausted", "error": "?event=unknown",
	} {
		b.inspect(name, query)
	}
	b.do(chromedp.Navigate(b.base + "?event=" + odd))
	b.await("h1", hostile)
	b.await("#verdict", "low confidence")

	b.do(chromedp.Navigate(b.base+"?view=review"), chromedp.Click(".primary[href*=replay]"))
	b.await("h1", "7 events")
	b.do(chromedp.Click("#confirm"))
	b.await("#result", "7 events replayed")
	up.AwaitHits(24)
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
