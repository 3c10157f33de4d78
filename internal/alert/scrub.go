package alert

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/redact"
)

// minSecretPart spares parts of a URL such as "v1", which would mask half of any error.
const minSecretPart = 4

// scrubber returns a function that takes a channel's URL and credentials out
// of an error, in each form that the service was sent and so could echo.
func scrubber(u *url.URL, token string) func(string) string {
	parts := slices.Concat(strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"), []string{u.RequestURI(), u.RawQuery})
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	secrets := append(slices.DeleteFunc(parts, func(part string) bool { return len(part) < minSecretPart }), u.String(), token)
	if u.User != nil {
		user := u.User.Username()
		password, _ := u.User.Password()
		secrets = append(secrets, user, password, u.User.String())
		for _, login := range []string{user, password, user + ":" + password, "\x00" + user + "\x00" + password} {
			secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(login)))
		}
	}
	// Longest first, so that no secret is broken up by one that it contains.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, redact.Mask)
		}
	}
	exact := strings.NewReplacer(pairs...)
	return func(text string) string { return redact.Text(exact.Replace(text), redact.Private{Secrets: secrets}) }
}
