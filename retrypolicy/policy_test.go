package retrypolicy

import (
	"math/rand/v2"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestClassify(t *testing.T) {
	custom := Classifier{SuccessStatus: StatusSet{2, 302, 503}, SuccessBody: regexp.MustCompile(`^ok`), RetryOn: StatusSet{5, 409}}
	for name, c := range map[string]struct {
		classifier       Classifier
		status           int
		body, retryAfter string
		class            Class
		pause            time.Duration
	}{
		"2xx":                   {status: 204, class: Delivered},
		"no last item":          {status: 500, body: `{"code":0,"message":"No item was found to return"}`, class: Delivered},
		"no binary data":        {status: 500, body: `{"code":0,"message":"No binary data was found to return"}`, class: Delivered},
		"no item":               {status: 500, body: `{"code":0,"message":"No item to return was found","stacktrace":"x"}`, class: Delivered},
		"starting up":           {status: 200, body: "n8n is starting up. Please wait", class: Unavailable},
		"start-up words echoed": {status: 200, body: `{"text":"n8n is starting up. Please wait"}`, class: Delivered},
		"database":              {status: 503, body: `{"code":503,"message":"Database is not ready!"}`, class: Unavailable},
		"express 404":           {status: 404, body: "<body>\n<pre>Cannot POST /webhook/x</pre>", class: Unrouted},
		"not registered":        {status: 404, body: `{"code":404,"message":"The requested webhook \"POST x\" is not registered."}`, class: Unrouted},
		"a workflow's 404":      {status: 404, body: `{"message":"no such customer"}`, class: Rejected},
		"workflow error":        {status: 500, body: `{"message":"Error in workflow"}`, class: Failed},
		"529":                   {status: 529, class: Failed},
		"408":                   {status: 408, class: Failed},
		"redirect":              {status: 308, class: Rejected},
		"bare 429":              {status: 429, class: Rejected},
		"seconds":               {status: 429, retryAfter: "1800", class: Throttled, pause: 30 * time.Minute},
		"date":                  {status: 429, retryAfter: start.Add(time.Minute).Format(http.TimeFormat), class: Throttled, pause: time.Minute},
		"past date":             {status: 429, retryAfter: start.Add(-time.Minute).Format(http.TimeFormat), class: Throttled},
		"huge":                  {status: 429, retryAfter: "99999999999999999999999", class: Throttled, pause: time.Hour},
		"junk":                  {status: 503, retryAfter: "-3 soon", class: Failed},
		"503 with a pause":      {status: 503, retryAfter: "7", class: Failed, pause: 7 * time.Second},
		"wanted redirect":       {classifier: custom, status: 302, body: "ok", class: Delivered},
		"success wins over on":  {classifier: custom, status: 503, body: "ok", class: Delivered},
		"empty 200 misses":      {classifier: custom, status: 200, class: Failed},
		"on adds":               {classifier: custom, status: 409, class: Failed},
		"on replaces":           {classifier: custom, status: 408, class: Rejected},
	} {
		got := c.classifier.Classify(Response{Status: c.status, Header: http.Header{"Retry-After": {c.retryAfter}}, Body: []byte(c.body)}, start)
		assert.Equal(t, Outcome{Class: c.class, Status: c.status, RetryAfter: c.pause}, got, name)
	}
}

func TestBackoffStaysInItsBandAndSpreadsAtTheCap(t *testing.T) {
	p := Default()
	p.Rand = rand.New(rand.NewPCG(1, 2)).Float64
	for n, nominal := range map[int]float64{1: 1, 2: 2, 3: 4, 4: 8, 5: 16, 6: 30, 100_000: 30} {
		waits := map[time.Duration]bool{}
		for range 200 {
			wait := p.Backoff(n)
			require.GreaterOrEqual(t, wait.Seconds(), nominal*0.7)
			require.LessOrEqual(t, wait.Seconds(), min(nominal*1.3, 30))
			waits[wait] = true
		}
		assert.Len(t, waits, 200, "waits after failure %d", n)
	}
}

func TestDecide(t *testing.T) {
	p := Default()
	p.Jitter = 0
	round := Round{Since: start}
	decide := func(class Class, after, pause time.Duration) Decision {
		return p.Decide(&round, Outcome{Class: class, RetryAfter: pause}, start.Add(after))
	}
	assert.Equal(t, Decision{Retry: true, Delay: time.Second}, decide(Unavailable, 0, 0))
	assert.True(t, decide(Unrouted, time.Hour, 0).Retry, "not_found_for counts from the first 404")
	assert.Equal(t, time.Second, decide(Unrouted, time.Hour+299*time.Second, 0).Delay, "the last try comes at the limit")
	assert.Equal(t, CauseUnrouted, decide(Unrouted, time.Hour+5*time.Minute, 0).GiveUp)
	assert.Equal(t, time.Hour, decide(Throttled, 2*time.Hour, time.Hour).Delay)
	assert.Zero(t, round.Spent)
	assert.Equal(t, time.Minute, decide(Failed, 3*time.Hour, time.Minute).Delay)
	assert.Equal(t, 2*time.Second, decide(Failed, 3*time.Hour, time.Second).Delay)
	assert.Equal(t, CauseUnavailable, decide(Unavailable, 24*time.Hour, 0).GiveUp)
	assert.Equal(t, CauseThrottled, decide(Throttled, 24*time.Hour, time.Second).GiveUp)
	assert.Equal(t, CauseRejected, decide(Rejected, 0, 0).GiveUp)
	p.AtMostOnce = true
	assert.True(t, decide(Unavailable, 0, 0).Retry)
	assert.Equal(t, CauseMayHaveRun, decide(Failed, 0, 0).GiveUp)
}

func TestSignal(t *testing.T) {
	for status, want := range map[int]Signal{
		0: Overloaded, 429: Overloaded, 502: Overloaded, 503: Overloaded, 504: Overloaded, 529: Overloaded,
		500: Healthy, 404: Healthy, 400: Healthy,
	} {
		assert.Equal(t, want, Outcome{Class: Failed, Status: status}.Signal(), status)
	}
	assert.Equal(t, Down, Outcome{Class: Unavailable, Status: 200}.Signal())
}
