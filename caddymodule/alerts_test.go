package caddymodule

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/testkit"
)

func TestEveryAlertLineBecomesAChannel(t *testing.T) {
	paths := make(chan string, 6)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths <- r.URL.Path }))
	defer server.Close()
	mail := testkit.StartSMTP(t)
	t.Setenv("CHAT_URL", server.URL)
	t.Setenv("SMTP_URL", mail.URL())
	t.Setenv("BOT_TOKEN", "1:abc")
	t.Setenv("ON_CALL", "b@example.com")
	channels := provisioned(t, global(`alert telegram {
			token {env.BOT_TOKEN}
			chat -100
			url {env.CHAT_URL}
		}
		alert slack {env.CHAT_URL}/s1
		alert slack {env.CHAT_URL}/s2
		alert discord {env.CHAT_URL}/d
		alert ntfy {env.CHAT_URL}/n
		alert email {env.SMTP_URL} {
			from hg@example.com
			to a@example.com {env.ON_CALL}
			to c@example.com
		}
		alert webhook `+server.URL+"/w")).config.Alerts.Channels

	require.Equal(t, []string{"telegram", "slack", "slack-2", "discord", "ntfy", "email", "webhook"}, alert.Names(channels))
	for _, result := range alert.SendNow(t.Context(), channels, alert.Alert{Title: "test"}) {
		require.Empty(t, result.Error, result.Channel)
	}
	assert.ElementsMatch(t, []string{"/bot1:abc/sendMessage", "/s1", "/s2", "/d", "/n", "/w"}, []string{<-paths, <-paths, <-paths, <-paths, <-paths, <-paths})
	assert.Equal(t, []string{"a@example.com", "b@example.com", "c@example.com"}, mail.Mails()[0].To)
}

func TestABadAlertNamesItsLineAndNoSecret(t *testing.T) {
	t.Setenv("NOT_A_URL", "hunter2")
	for options, want := range map[string]string{
		"alert":                                      "needs a type.*Caddyfile:3",
		"alert https://a/hunter2":                    "needs a type.*Caddyfile:3",
		"alert slack":                                "needs a URL.*Caddyfile:3",
		"alert slack a/hunter2":                      "must be https://host.*Caddyfile:3",
		"alert slack https://a/%hunter2":             "must be https://host.*Caddyfile:3",
		"alert slack https://a hunter2":              "nothing after it.*Caddyfile:3",
		"alert slack https://a {\ntoken hunter2\n}":  "use one of routes.*Caddyfile:4",
		"alert slack https://a {\nroutes\n}":         "routes needs a value.*Caddyfile:4",
		"alert slack https://a {\nroutes a/b\n}":     "not a route's name.*Caddyfile:4",
		"alert_when {\nrefused 2\n}":                 "up to 1.*Caddyfile:4",
		"alert slack {env.NOT_A_URL}":                "must be https://host.*Caddyfile:3",
		"alert slack {env.NEVER_SET}":                "alert slack url.*NEVER_SET.*Caddyfile:3",
		"alert ntfy https://a":                       "end with a topic.*Caddyfile:3",
		"alert telegram hunter2":                     "go in a block.*Caddyfile:3",
		"alert telegram {\ntoken hunter2\n}":         "needs a block with token.*Caddyfile:5",
		"alert telegram {\ntoken hunter2/x\n}":       "token must look like.*Caddyfile:4",
		"alert telegram {\nchat ops\n}":              "chat must be.*Caddyfile:4",
		"alert telegram {\nthread news\n}":           "thread must be a topic's number.*Caddyfile:4",
		"alert telegram {\nthread 0\n}":              "thread must be a topic's number.*Caddyfile:4",
		"alert email https://u:hunter2@a":            "must be smtps://host.*Caddyfile:3",
		"alert email smtp://u:1/hunter2@a":           "percent-encode.*Caddyfile:3",
		"alert email smtp://u:hunter2@a":             "needs a block with from.*Caddyfile:3",
		"alert email smtp://a {\nto a@b.c nobody\n}": `"nobody" is not an address.*Caddyfile:4`,
		"alert email smtp://a {\nsubject hunter2\n}": "unknown option.*Caddyfile:4",
	} {
		err := validate(global(options))
		if assert.Error(t, err, options) {
			assert.Regexp(t, want, err.Error())
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestABadAccessLineIsRefused(t *testing.T) {
	for _, line := range []string{"access", "access ann", "access ann edit", "access ann act a/b", `access ann act ""`} {
		assert.Regexp(t, "access.*Caddyfile:3", validate(":8080 {\nhookguard_console {\n"+line+"\n}\n}"), line)
	}
}

func TestABadAlertInJSONIsRefused(t *testing.T) {
	for config, want := range map[string]string{
		`null`:                `needs a type`,
		`{"type":"telegram"}`: `token`,
		`{"type":"slack","url":"https://a","chat":"1"}`:              `takes no token or chat`,
		`{"type":"discord","url":"https://a","thread":"1"}`:          `takes no thread`,
		`{"type":"slack","url":"https://a","to":["a@b.c"]}`:          `takes no from or to`,
		`{"type":"email","url":"smtp://a","from":"a@b.c","to":[""]}`: `to <address>`,
	} {
		assert.ErrorContains(t, validateJSON([]byte(`{"apps":{"hookguard":{"alerts":[`+config+`]}}}`)), want)
	}
}
