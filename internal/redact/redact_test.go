package redact

import (
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestText(t *testing.T) {
	body := `{"customer":"Jos\u00e9 Marchetti","card":4111111111,"note":"say \"plugh\""}`
	for text, want := range map[string]string{
		"Error in workflow": "Error in workflow",
		"POST https://u:p@api.example.com/bot1:AA/x?k=1 failed": "POST https://api.example.com failed",
		"bad Authorization: Bearer abc.def":                     "bad Authorization: [redacted]",
		`{"api_key":"k-1","status":529}`:                        `{"api_key":"[redacted]","status":529}`,
		"no user pat@example.com":                               "no user [redacted]",
		"key sk_test_0123456789abcdefghijklmn is revoked":       "key [redacted] is revoked",
		"customer José Marchetti, card 4111111111, plugh":       "customer [redacted] [redacted], card [redacted], [redacted]",
		"wrong value hunter2":                                   "wrong value [redacted]",
		"a\x1b[31m\r\nb\u202e\xff":                              "a [31m b \uFFFD",
	} {
		assert.Equal(t, want, Text(text, body, "Basic hunter2", `"`, `{"cut`))
	}
	long := Text(strings.Repeat("😀", 5000))
	assert.True(t, utf8.ValidString(long))
	assert.LessOrEqual(t, len(long), MaxText)
}

func TestCredentials(t *testing.T) {
	h := http.Header{"Authorization": {"a"}, "X-Hub-Signature": {"b"}, "X-Mine": {"c"}, "Idempotency-Key": {"d"}}
	also := []string{"X-Mine", "t"}
	assert.Equal(t, http.Header{"Authorization": {Mask}, "X-Hub-Signature": {Mask}, "X-Mine": {Mask}, "Idempotency-Key": {"d"}}, Header(h, also))
	assert.Equal(t, "/x?a=1&%74oken=[redacted]&t=[redacted]", URI("/x?a=1&%74oken=e&t=f", also))
	assert.ElementsMatch(t, []string{"a", "b", "c", "e", "f"}, Credentials(h, "/x?a=1&%74oken=e&t=f", also))
}
