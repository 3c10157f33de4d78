package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	"github.com/hookguard/hookguard/internal/testkit"
)

const (
	lease    = 2 * time.Second
	patience = 4 * testkit.Patience
	// window lets keys expire during a long run. With a million of them, it would spend its time on restarts.
	window = 2 * time.Minute
	// maxLag is how old an unfinished event may be before the faults wait for it.
	maxLag = 30 * time.Second
)

// rig is a running set-up.
type rig struct {
	t        *testing.T
	mix      mix
	caddies  []*testkit.Caddy
	env      []string
	receiver *testkit.Upstream
	n8n      *n8ntest.Server
	senders  *senders
	entries  []entry

	disk     *testkit.Disk // has the store, if the set-up cuts the power
	servers  []*testkit.Redis
	proxies  []*toxiproxy.Proxy // one for each instance
	sentinel *testkit.Sentinel

	// lagsFrom is the earliest time at which an event can be older than maxLag.
	lagsFrom time.Time

	mu        sync.Mutex
	newestRun int
	progress  chan struct{}
}

func startRig(t *testing.T, s setUp, requests int, random *rand.Rand) *rig {
	r := &rig{
		t: t, mix: s.mix, env: []string{"GOGC=200"}, entries: make([]entry, s.mix.firstEvent(requests)),
		lagsFrom: time.Now().Add(maxLag), newestRun: -1, progress: make(chan struct{}, 1),
	}
	if slices.ContainsFunc(s.faults, func(f fault) bool { return f.needsDisk }) {
		r.disk = testkit.NewDisk(t)
	}
	r.receiver = testkit.StartUpstream(t, r.receive)
	app := fmt.Sprintf("lease %v\n", lease)
	if s.follows() {
		r.n8n = startN8n(t)
		app += fmt.Sprintf("n8n http://%s {\napi_key none\n}\n", r.receiver.Addr)
	}
	var addrs []string
	for instance, storeLine := range s.stores(r) {
		caddy := testkit.NewCaddy(t)
		caddy.Binary, caddy.Env = s.binary, r.env
		caddy.Configure(testkit.Config{App: app + storeLine, Site: r.site(s, instance)})
		caddy.Start()
		r.caddies, addrs = append(r.caddies, caddy), append(addrs, caddy.Addr)
	}
	r.senders = startSenders(t, r.mix, addrs, requests, random)
	return r
}

func (r *rig) site(s setUp, instance int) string {
	var site strings.Builder
	for _, l := range r.mix.distinct() {
		delivery := fmt.Sprintf(`deliver {
				reverse_proxy %s {
					header_up Instance %d
				}
			}
			breaker {
				cooldown 200ms
			}
			retry {
				attempts 100
				base 50ms
				cap 200ms
				%s
			}`, r.receiver.Addr, instance, s.retry)
		if s.follows() && l.flow != followed {
			delivery += "\nresume off"
		}
		fmt.Fprintf(&site, "hookguard /webhook/%[1]s %[1]s {\nwait 100ms\nwindow %v\n%s\n%s\n}\n", l.route, window, delivery, l.options(delivery))
	}
	return site.String()
}

// oldest returns the age of the oldest event that is neither finished nor dead, or false while the store can't say.
func (r *rig) oldest() (age time.Duration, known bool) {
	answer := r.caddies[0].Admin(http.MethodGet, "/hookguard/routes", "")
	if answer.Code != http.StatusOK {
		return 0, false
	}
	var list struct {
		Routes []struct {
			Oldest float64 `json:"oldest_seconds"`
		}
	}
	answer.Decode(r.t, &list)
	for _, route := range list.Routes {
		age = max(age, time.Duration(route.Oldest*float64(time.Second)))
	}
	return age, true
}

// catchUp holds the faults back once an event is older than maxLag. After each start, following
// needs some seconds to read n8n's executions, and would never get them with a fault every second.
func (r *rig) catchUp() {
	if time.Now().Before(r.lagsFrom) {
		return
	}
	began, limit := time.Now(), maxLag
	testkit.Within(r.t, patience, "the oldest events are finished", func() bool {
		age, known := r.oldest()
		r.lagsFrom = time.Now().Add(maxLag - age)
		if age >= limit {
			// To stop at maxLag would be to wait again after the next fault.
			limit = maxLag / 2
		}
		return known && age < limit
	})
	if *timeline {
		r.t.Logf("%s: caught up for %v", began.Format(time.StampMilli), time.Since(began).Round(time.Millisecond))
	}
}

// drain waits until nothing is left to send, deliver or follow.
func (r *rig) drain() {
	testkit.Within(r.t, patience, "every send has a 2xx", func() bool { return r.senders.unfinished.Load() == 0 })
	for _, route := range r.mix.routes() {
		testkit.Within(r.t, patience, "route "+route+" is drained", func() bool { return r.caddies[0].Idle(route) })
		require.Empty(r.t, r.caddies[0].Events(route, "running"), "left running")
	}
}

// finish stops the instances, so that the receiver's record is final, and completes the entries.
func (r *rig) finish() {
	for request := range r.senders.acknowledged {
		for n, end := r.mix.firstEvent(request), r.mix.firstEvent(request+1); n < end; n++ {
			r.entries[n].acknowledged = r.senders.acknowledged[request].Load()
		}
	}
	for _, route := range r.mix.routes() {
		for _, letter := range r.caddies[0].Events(route, "dead") {
			r.bookDead(letter)
		}
	}
	r.senders.client.CloseIdleConnections()
	for _, caddy := range r.caddies {
		caddy.Stop()
	}
	r.book()
}

func (r *rig) bookDead(letter testkit.Event) {
	isFollowed := slices.Contains(r.mix, lane{letter.Route, followed})
	// The other kinds of route have no reason for one, and not each has the request's number for a key.
	if !assert.True(r.t, isFollowed || slices.Contains(r.mix, lane{letter.Route, plain}), "a dead letter: %+v", letter) {
		return
	}
	request := r.number(letter.Key)
	r.entries[r.mix.firstEvent(request)].dead = true
	if isFollowed && planRun(r.mix.body(request), 1) != n8ntest.TypeError {
		r.t.Logf("a fault has made a dead letter: %+v", letter.Attempts)
		assert.Equal(r.t, "interrupted", letter.Cause)
	}
}
