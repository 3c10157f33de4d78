//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// trial is hookguard with the n8n option and an alert channel, and otherwise its defaults,
// before workflows that answer at once and have no error workflow.
type trial struct {
	*testing.T
	*require.Assertions
	c      *kit.Caddy
	config kit.Config
	n8n    *n8nServer
	sink   sink
	alerts *kit.Upstream
	api    *apiTap
	began  time.Time
}

// options are added to the n8n option, and to the route.
type options struct{ n8n, route string }

func newTrial(t *testing.T, n8n *n8nServer, store kit.Store, o options) *trial {
	tr := &trial{T: t, Assertions: require.New(t), n8n: n8n, sink: startSink(t), alerts: kit.StartUpstream(t), api: tapAPI(t, n8n), began: time.Now()}
	tr.config = kit.Config{
		App:  fmt.Sprintf("%s\nn8n %s {\napi_key %s\n%s\n}\nalert webhook http://%s", store.Line, tr.api.URL, n8n.APIKey, o.n8n, tr.alerts.Addr),
		Site: fmt.Sprintf("hookguard /webhook/* n8n {\nto %s\n%s\n}", n8n.Addr, o.route),
	}
	tr.c = kit.StartCaddy(t, tr.config)
	return tr
}

// onBothStores runs a trial on each store in turn.
func onBothStores(t *testing.T, n8n func(*testing.T) *n8nServer, o options, test func(*trial)) {
	t.Run("file", func(t *testing.T) { test(newTrial(t, n8n(t), kit.Store{}, o)) })
	t.Run("redis", func(t *testing.T) { test(newTrial(t, n8n(t), kit.StartRedis(t).Store(), o)) })
}

func (n *n8nServer) itself(*testing.T) *n8nServer { return n }

// post sends n events at once, to the instances in turn, and returns their keys.
func (tr *trial) post(workflow string, n int, instances ...*kit.Caddy) []string {
	return tr.postBy(n, workflow, n, instances...)
}

func (tr *trial) postBy(atOnce int, workflow string, n int, instances ...*kit.Caddy) []string {
	keys, instances := eventIDs(tr.T, n), append(instances, tr.c)
	var senders errgroup.Group
	senders.SetLimit(atOnce)
	for i := range keys {
		keys[i] += "-" + workflow + time.Now().Format("-150405")
		senders.Go(func() error {
			answer, err := kit.Try(instances[i%len(instances)].Request(http.MethodPost, "/webhook/"+workflow, kit.Payload(keys[i])))
			if err != nil || !answer.OK() {
				tr.T.Errorf("event %s got %v, %v", keys[i], answer, err)
			}
			return nil
		})
	}
	_ = senders.Wait() // none fails
	return keys
}

func (tr *trial) awaitEnd() {
	tr.Helper()
	kit.Within(tr.T, n8nPatience, "every event has ended", func() bool { return tr.c.Route("n8n").Pending == 0 })
}

func (tr *trial) awaitSteps(step string, n int) {
	tr.Helper()
	kit.Within(tr.T, n8nPatience, fmt.Sprint(n, " events reach ", step), func() bool { return len(tr.sink.Runs(step)) >= n })
}

// onStep has /step answer with what status returns for an event's nth call.
func (tr *trial) onStep(status func(r *http.Request, nth int) int) {
	var mu sync.Mutex
	calls := map[string]int{}
	tr.sink.Script(func(w http.ResponseWriter, r *http.Request) {
		var call struct{ WebhookID string }
		body, _ := io.ReadAll(r.Body)
		code := http.StatusOK
		if r.URL.Path == "/step" && json.Unmarshal(body, &call) == nil {
			mu.Lock()
			calls[call.WebhookID]++
			nth := calls[call.WebhookID]
			mu.Unlock()
			code = status(r, nth)
		}
		kit.Reply(code, `{"ok":true}`, "Content-Type: application/json")(w, r)
	})
}

func (tr *trial) failStepOnce() {
	tr.onStep(func(_ *http.Request, nth int) int { return failFirst(1, 529)(nth) })
}

// holdStep keeps the calls of /step waiting until release. Then an event's first call gets the given status.
func (tr *trial) holdStep(first int) (release func()) {
	released := make(chan struct{})
	tr.onStep(func(r *http.Request, nth int) int {
		select {
		case <-released:
		case <-r.Context().Done():
		}
		return failFirst(1, first)(nth)
	})
	release = sync.OnceFunc(func() { close(released) })
	tr.Cleanup(release)
	return release
}

// wantNoneSilent checks that each event has completed or is a dead letter with a reason, and that none began twice.
func (tr *trial) wantNoneSilent(keys []string) (dead []kit.Event) {
	tr.Helper()
	before, after := tr.sink.Runs("/before"), tr.sink.Runs("/after")
	events := slices.DeleteFunc(tr.c.Events("n8n", ""), func(ev kit.Event) bool { return !slices.Contains(keys, ev.Key) })
	tr.Len(events, len(keys))
	for _, ev := range events {
		tr.LessOrEqual(len(before[ev.Key]), 1, "first steps of %+v", ev)
		if ev.State == "dead" {
			tr.NotEmpty(ev.Attempts[len(ev.Attempts)-1].Error)
			dead = append(dead, ev)
			continue
		}
		tr.Equal("delivered", ev.State)
		tr.Len(after[ev.Key], 1, "last steps of %+v", ev)
	}
	tr.Logf("%d events: %d completed, %d dead letters", len(keys), len(keys)-len(dead), len(dead))
	if len(dead) > 0 {
		tr.Logf("%s: %s", dead[0].Cause, dead[0].Attempts[len(dead[0].Attempts)-1].Error)
		tr.alerts.AwaitHits(1)
	}
	return dead
}

func (tr *trial) wantNoneResumedTwice() {
	tr.Helper()
	resumes := map[json.Number]int{}
	for _, x := range tr.n8n.Ended(tr.T, tr.began) {
		if resumes[x.RetryOf]++; x.RetryOf != "" {
			tr.Equal(1, resumes[x.RetryOf], "resumes of execution %s", x.RetryOf)
		}
	}
	tr.Logf("%d executions were resumed, each once", len(resumes)-1)
}

// messages stops hookguard, so that nothing more can come, and returns the alerts.
func (tr *trial) messages() (bodies []string) {
	tr.c.Stop()
	for _, hit := range tr.alerts.Hits() {
		bodies = append(bodies, hit.Body)
	}
	return bodies
}

// apiTap stands between hookguard and n8n's API, and counts the calls.
type apiTap struct {
	*httptest.Server
	mu    sync.Mutex
	calls int
	lists []time.Time
	reads map[string]int
}

func tapAPI(t *testing.T, n8n *n8nServer) *apiTap {
	tap := &apiTap{reads: map[string]int{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n8n.Addr})
	proxy.Transport = &http.Transport{IdleConnTimeout: 2 * time.Second}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	tap.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tap.mu.Lock()
		tap.calls++
		if strings.HasSuffix(r.URL.Path, "/executions") {
			tap.lists = append(tap.lists, time.Now())
		}
		if r.URL.Query().Has("includeData") {
			tap.reads[path.Base(r.URL.Path)]++
		}
		tap.mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(tap.Close)
	return tap
}

// figures returns all calls, the ids of the executions whose data was read, and the most list calls in any second.
func (a *apiTap) figures() (calls int, read []string, peak int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, at := range a.lists {
		end, _ := slices.BinarySearchFunc(a.lists, at.Add(time.Second), time.Time.Compare)
		peak = max(peak, end-i)
	}
	return a.calls, slices.Collect(maps.Keys(a.reads)), peak
}
