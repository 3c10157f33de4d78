package caddymodule

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

func adapt(text string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), map[string]any{"filename": "Caddyfile"})
	return config, err
}

func parseJSON(config []byte) (*caddy.Config, error) {
	parsed := new(caddy.Config)
	return parsed, caddy.StrictUnmarshalJSON(config, parsed)
}

func validateJSON(config []byte) error {
	parsed, err := parseJSON(config)
	if err != nil {
		return err
	}
	return caddy.Validate(parsed)
}

func validate(text string) error {
	config, err := adapt(text)
	if err != nil {
		return err
	}
	return validateJSON(config)
}

// site puts options in a route, from line 3 on.
func site(options string) string { return ":8080 {\nhookguard r {\n" + options + "\n}\n}\n" }

// global puts options in the global block, from line 3 on.
func global(options string) string { return "{\nhookguard {\n" + options + "\n}\n}\n" + site("to a:1") }

func provisioned(t *testing.T, text string) *App {
	config, err := adapt(text)
	require.NoError(t, err)
	parsed, err := parseJSON(config)
	require.NoError(t, err)
	ctx, err := caddy.ProvisionContext(parsed)
	require.NoError(t, err)
	app, err := appOf(ctx)
	require.NoError(t, err)
	return app
}

func TestEveryOptionReachesTheRoute(t *testing.T) {
	r := provisioned(t, "{\nhookguard {\nlease 5s\nn8n http://a {\napi_key k\n}\n}\n}\n"+site(`to a:1 b:2
		stuck_after 5m
		max_running 7
		scope header:x-mine query:t json:account
		window 1d
		on_conflict reject
		wait 0
		timeout 5s
		overtime 7s
		max_body 1MiB
		max_reply 0 3kB
		max_pending 10 2KB
		concurrency 3
		rate 30/m
		on_store_error spool
		history 0 1KB
		history_age 7d
		expect 1h
		expect 1d /a /b
		reveal header:x-shop query:ref
		retry {
			attempts 2
			base 2s
			cap 1m
			jitter 0
			on 5xx 409
			at_most_once
			max_age 1h
			not_found_for 1s
		}
		breaker {
			threshold 2
			cooldown 3s
		}
		success {
			status 2xx 302
			header x-ok y*
			header !X-Error
			body ^ok
		}
		dead_letters {
			max 0
			alert_at 4
		}`)).config.Routes["r"]

	assert.True(t, r.Classifier.SuccessHeader(http.Header{"X-Ok": {"yes"}}))
	assert.False(t, r.Classifier.SuccessHeader(http.Header{"X-Ok": {"no"}}))
	assert.False(t, r.Classifier.SuccessHeader(http.Header{"X-Ok": {"yes"}, "X-Error": {"1"}}))
	r.Upstream, r.Classifier.SuccessHeader = nil, nil
	assert.Equal(t, &route.Route{
		Name: "r", OnConflict: route.ConflictReject, Window: 24 * time.Hour, Timeout: 5 * time.Second, TimeoutIsChosen: true, Overtime: 7 * time.Second, MaxBody: 1 << 20,
		DeadAlertAt: 4, StuckAfter: 5 * time.Minute, Spool: true, SecretFields: []string{"X-Mine", "t"}, Revealed: []string{"X-Shop", "ref", "Idempotency-Key"},
		Identity: "key json:webhookId, then header:Idempotency-Key\nscope header:X-Mine query:t json:account\nvolatile none\nsplit none\nprovider none",
		Expect:   []route.Expectation{{Within: time.Hour}, {Path: event.PathOf("/a"), Within: 24 * time.Hour}, {Path: event.PathOf("/b"), Within: 24 * time.Hour}},
		Limits: store.Limits{
			HistoryAge: 7 * 24 * time.Hour,
			Lease:      5 * time.Second, MaxPending: 10, MaxBytes: 2000, HistoryBytes: 1000, ReplyBytes: 3000, StartEvery: 2 * time.Second, Concurrency: 3, MaxRunning: 7,
			Breaker: retrypolicy.Breaker{Threshold: 2, Cooldown: 3 * time.Second},
		},
		Policy: retrypolicy.Policy{Attempts: 2, Base: 2 * time.Second, Cap: time.Minute, AtMostOnce: true, MaxAge: time.Hour, NotFoundFor: time.Second},
		Classifier: retrypolicy.Classifier{
			SuccessStatus: []int{2, 302}, SuccessBody: regexp.MustCompile("^ok"), RetryOn: []int{5, 409},
		},
	}, r)
}

func TestTheTotalOfRepliesFollowsALargeMaxReply(t *testing.T) {
	for line, want := range map[string]int64{"": 16 << 20, "max_reply 4MiB": 64 << 20} {
		assert.Equal(t, want, provisioned(t, site("to localhost:1\n"+line)).config.Routes["r"].Limits.ReplyBytes)
	}
	assert.ErrorContains(t, validate(site("to localhost:1\nmax_reply 1MiB 1KiB")), "raise the total")
}

func TestTheOvertimeFollowsTheTimeout(t *testing.T) {
	for line, want := range map[string]time.Duration{"": 10 * time.Minute, "timeout 1s": 10 * time.Second, "overtime 0": 0} {
		assert.Equal(t, want, provisioned(t, site("to localhost:1\n"+line)).config.Routes["r"].Overtime)
	}
}

type mistake struct{ caddyfile, fix, line string }

func checkMistakes(t *testing.T, mistakes []mistake) {
	for _, m := range mistakes {
		err := validate(m.caddyfile)
		if assert.ErrorContains(t, err, m.fix, m.caddyfile) {
			assert.Contains(t, err.Error(), "Caddyfile:"+m.line, m.caddyfile)
		}
	}
}

func TestAMistakeNamesItsLineAndAFix(t *testing.T) {
	checkMistakes(t, []mistake{
		{site("too a:1"), `unknown option "too": use one of ack_body`, "3"},
		{site("wait 1s"), "add to <upstream>", "4"},
		{site("to a:1/path"), "to: ", "3"},
		{site("to a:1\ndeliver {\nrespond 200\n}"), "keep one", "6"},
		{site("to a:1\nmethods PSOT"), "one of: POST", "4"},
		{site("to a:1\nretry {\non 2xx\n}"), "leave it out of success", "5"},
		{site("to a:1\nretry {\nbase 1m\ncap 1s\n}"), "raise cap", "6"},
		{site("to a:1\nprovider stripe"), "put unsigned in its block", "4"},
		{site("to a:1\nprovider strip x"), "use one of airtable", "4"},
		{site("to a:1\nprovider stripe {env.HOOKGUARD_UNSET_2}"), "set it in the environment", "4"},
		{site("to a:1\nprovider svix whsec_!"), "whsec_ and base64", "4"},
		{site("to a:1\nprovider hmac x"), "add header <name>", "4"},
		{site("to a:1\nprovider github x {\ntolerance 1m\n}"), "leave out tolerance", "4"},
		{site("to a:1\nallow example.com"), "a range such as", "4"},
		{site("to a:1\nrate 20"), "such as 20/s", "4"},
		{global("store redis redis+sentinel://a:1"), "master_name=name", "3"},
		{site("deliver"), "needs a block of handlers", "3"},
		{site("to a:1\nkey webhookId"), "write json:<path>", "4"},
		{site("to a:1\nscope none header:A"), `"none" is not a part`, "4"},
		{site("to a:1\nwindow 3"), "such as 30s", "4"},
		{site("to a:1\nwait 1s 2s"), "too many arguments", "4"},
		{site("to a:1\nwait 1s\nwait 2s"), "given twice", "5"},
		{site("to a:1\nack_status 404"), "from 200 to 299", "4"},
		{site("to a:1\nack_body"), `or "" for none`, "4"},
		{site("to a:1\nack_status 204\nack_body ok"), "a 204 has no body", "5"},
		{site("to a:1\nack_body ok ;"), "such as application/xml", "4"},
		{site("to a:1\ncors example.com"), "such as https://example.com", "4"},
		{site("to a:1\ncors https://example.com/"), "with no path", "4"},
		{site("to a:1\ncors off https://example.com"), "only * or off", "4"},
		{site("to a:1\nack_body thank you"), "quote a text", "4"},
		{site("to a:1\ncors https://*.example.com"), "no wildcard", "4"},
		{site("to a:1\nprovider stripe unsigned"), "anybody can guess", "4"},
		{site("to a:1\nprovider stripe $STRIPE_SECRET"), "anybody can guess", "4"},
		{site("to a:1\nprovider token t {\nsignature xml:a\n}"), "is not a place", "4"},
		{site("to a:1\nchat on"), "one of: pass, guard", "4"},
		{site("to a:1\nvolatile sentAt"), "write json:<path>", "4"},
		{site("to a:1\nvolatile body"), "write json:<path>", "4"},
		{site("to a:1\nmissing_key drop"), "one of: pass, reject", "4"},
		{site("to a:1\nmax_body 1TiB"), "must be from", "4"},
		{site("to a:1\nconcurrency 0"), "above 0", "4"},
		{site("to a:1\nbreaker on"), "write breaker off", "4"},
		{site("to a:1\nretry 5"), "go in a block", "4"},
		{site("to a:1\nretry {\njitter 30\n}"), "from 0 to 1", "5"},
		{site("to a:1\nretry {\non 9xx\n}"), "such as 5xx", "5"},
		{site("to a:1\nsuccess {\nbody (\n}"), "missing closing )", "5"},
		{":8080 {\nhookguard /x/* {\nto a:1\n}\n}", "needs a name", "2"},
		{":8080 {\nhookguard a:b {\nto a:1\n}\n}", "letters, digits", "2"},
		{global("store sql"), "write store redis", "3"},
		{global("store redis localhost"), "write redis://", "3"},
		{global("store redis {env.HOOKGUARD_UNSET}"), "set it in the environment", "3"},
		{global("lease 10ms"), "at least 1s", "3"},
		{site("to a:1\nfollow no"), "one of: on, off", "4"},
		{site("to a:1\nhistory_age 1ms"), "history_age is 1ms", "4"},
		{site("to a:1\nexpect /a"), "is not a duration", "4"},
		{site("to a:1\nexpect 1h /a/*"), "one whole path", "4"},
		{site("to a:1\nexpect 1h /a\nexpect 2h /a"), "given twice for /a", "5"},
		{site("to a:1\nreveal json:a"), "write header:<name>", "4"},
		{site("to a:1\nmax_running 0"), "above 0", "4"},
		{site("to a:1\nresume off\nfollow on"), "keep one", "5"},
		{site("to a:1\nfollow off\nstuck_after 1m"), "runs that are followed", "5"},
		{global("n8n http://a {\napi_key k\nwatch all w1\n}"), "either all, or", ""},
		{global("n8n http://a {\napi_key k\napi_path api?v=1\n}"), "such as /api/v1", ""},
	})
	assert.ErrorContains(t, validate(site("to a:1\nstuck_after 1m")), "need the n8n option")
}

func TestANameRecursOnlyWithTheSameOptions(t *testing.T) {
	nested := "deliver {\nhandle /a {\nrespond 200\n}\nhandle {\nrespond 201\n}\n}"
	second := func(options string) string { return strings.Replace(site(options), "8080", "8081", 1) }
	assert.NoError(t, validate(site(nested)+second(nested)))
	assert.ErrorContains(t, validate(site("to a:1")+second("to a:2")), "used twice with different options")
}

func TestJSONIsCheckedToo(t *testing.T) {
	config, err := adapt(site("to a:1\nconcurrency 7"))
	require.NoError(t, err)
	assert.ErrorContains(t, validateJSON([]byte(strings.Replace(string(config), `"concurrency":7`, `"concurrency":-7`, 1))), "concurrency is -7")
}

var (
	fencedConfig = regexp.MustCompile("(?s)```(caddyfile|json)\n(.*?)```")
	envName      = regexp.MustCompile(`\{env\.(\w+)}`)
)

// exampleValue returns a value of the right form for a variable in the docs.
func exampleValue(name string) string {
	switch {
	case strings.HasPrefix(name, "REDIS"):
		return "redis://localhost:6379"
	case strings.HasPrefix(name, "SMTP"):
		return "smtp://localhost:587"
	case strings.HasSuffix(name, "URL"):
		return "https://example.com/topic"
	}
	return "c2VjcmV0"
}

func TestEveryDocumentedConfigurationIsValid(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	var checked int
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, name := range envName.FindAllStringSubmatch(string(text), -1) {
			t.Setenv(name[1], exampleValue(name[1]))
		}
		for _, block := range fencedConfig.FindAllStringSubmatch(string(text), -1) {
			switch language, config := block[1], block[2]; {
			case language == "caddyfile":
				assert.NoError(t, validate(config), "%s:\n%s", page, config)
				checked++
			case strings.Contains(config, `"apps"`):
				assert.NoError(t, validateJSON([]byte(config)), page)
			default:
				assert.True(t, json.Valid([]byte(config)), "%s:\n%s", page, config)
			}
		}
	}
	assert.NotZero(t, checked)
}
