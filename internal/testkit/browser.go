package testkit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// Login is the user and the password that ConsoleLogin lets in.
const Login = "pat:secret"

// ConsoleLogin returns a basic_auth directive for a matcher.
func ConsoleLogin(t testing.TB, matcher string) string {
	user, password, _ := strings.Cut(Login, ":")
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	return fmt.Sprintf("basic_auth %s {\n%s %s\n}\n", matcher, user, hash)
}

// Browser is a headless Chromium that ends with the test.
type Browser struct {
	*testing.T
	// Tab is for chromedp's own calls.
	Tab context.Context
}

// OpenBrowser starts one at an address.
func OpenBrowser(t *testing.T, address string) Browser {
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
	b := Browser{t, ctx}
	b.Do(chromedp.Navigate(address))
	return b
}

// Do runs steps that must succeed.
func (b Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.Tab, steps...))
}

// Eval runs a script, and returns its value as text.
func (b Browser) Eval(script string) string {
	b.Helper()
	text, err := chromedp.Run(b.Tab, chromedp.Evaluate[string](fmt.Sprintf("String(eval(%q))", script)))
	require.NoError(b, err)
	return text
}

// Await waits, across page loads, until an element shows a text.
func (b Browser) Await(selector, want string) {
	b.Helper()
	var text string
	defer func() {
		if !strings.Contains(text, want) {
			b.Logf("it shows %q", text)
		}
	}()
	Eventually(b, selector+" shows "+want, func() bool {
		text, _ = chromedp.Run(b.Tab, chromedp.Evaluate[string](fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q)?.textContent || ''", selector)))
		return strings.Contains(text, want)
	})
}
