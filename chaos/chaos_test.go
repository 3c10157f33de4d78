// Package chaos is the crash ledger: it counts what hookguard loses and repeats under faults.
package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

var (
	eventCount = flag.Int("events", 0, "events for each set-up; by default, few enough for make test")
	faultCount = flag.Int("faults", 0, "faults for each set-up; at least one of each kind is injected")
	powerCuts  = flag.Bool("power-cuts", false, "add power cuts to the faults of TestMixedLedger, which needs root on Linux")
	seed       = flag.Uint64("seed", 1, "seed of the faults, the copies and the store's history")
	timeline   = flag.Bool("timeline", false, "log each fault")
	// The default suits a race build on cores that other tests keep busy. Past a lease, slowness is itself a fault.
	transit = flag.Duration("transit", lease, "how near to a fault an attempt must arrive to count as cut off by it")
)

const (
	minRequestsPerFault = 20
	// shortRun is each set-up's requests without -events.
	shortRun = 600
)

type setUp struct {
	name string
	// stores starts the store, and returns each instance's option for it.
	stores func(*rig) []string
	mix    mix
	retry  string
	// binary is empty for the one under test.
	binary string
	faults []fault
	// minor set-ups get a fifth of a long run.
	minor bool
	check func(*testing.T, balance)
}

func (s setUp) follows() bool {
	return slices.ContainsFunc(s.mix, func(l lane) bool { return l.flow == followed })
}

var (
	fileFaults  = []fault{killCaddy, pause, reload, outage, withBacklog(killCaddy)}
	redisFaults = []fault{killCaddy, pause, reload, outage, killRedis, withBacklog(killRedis), cutReplies, delayReplies}
	powerFaults = []fault{powerCut, withBacklog(powerCut)}
)

// TestMixedLedger has every kind of route at once, on each store.
func TestMixedLedger(t *testing.T) {
	var more []fault
	if *powerCuts {
		more = powerFaults
	}
	ledger(t, []setUp{
		{name: "file", stores: fileStore, mix: fullMix, check: allEnded, faults: slices.Concat(fileFaults, more)},
		{name: "redis", stores: oneRedis(testkit.Durable...), mix: fullMix, check: allEnded, faults: slices.Concat(redisFaults, more)},
	}, promiseColumns, flowColumns, followedColumns)
}

// TestPlainLedger has the other ways to run Redis, and to retry.
func TestPlainLedger(t *testing.T) {
	ledger(t, []setUp{
		{name: "sentinel", stores: sentinelStore, mix: plainMix, check: allRun,
			faults: []fault{killCaddy, pause, reload, outage, failover, withBacklog(failover)}},
		{name: "at_most_once", stores: oneRedis(testkit.Durable...), mix: plainMix, retry: "at_most_once", check: noneRepeated, faults: redisFaults},
		{name: "cluster", stores: clusterStore, mix: plainMix, minor: true, check: allRun,
			faults: []fault{killCaddy, pause, reload, outage, killRedis, withBacklog(killRedis)}},
		{name: "no_persistence", stores: oneRedis(), mix: plainMix, minor: true, check: someLost,
			faults: []fault{killRedis, withBacklog(killRedis)}},
	}, promiseColumns)
}

func promiseKept(t *testing.T, b balance) {
	assert.Zero(t, len(b.lost), "lost")
	assert.Zero(t, len(b.noCause), "repeated with no cause")
}

func allRun(t *testing.T, b balance) {
	promiseKept(t, b)
	assert.Zero(t, len(b.deadNeverRun), "dead letters never run")
}

func allEnded(t *testing.T, b balance) {
	promiseKept(t, b)
	// A followed event is not sent again if n8n can't show that a cut-off attempt started nothing.
	unfollowed := slices.DeleteFunc(slices.Clone(b.deadNeverRun), func(n int) bool { return slices.Contains(b.dead, n) })
	assert.Zero(t, len(unfollowed), "dead letters never run, on routes that are not followed")
	assert.Zero(t, len(b.overtaken), "overtaken")
	assert.Zero(t, len(b.inTwoBatches), "in two batches")
	assert.Zero(t, len(b.halfStored), "half stored")
	assert.Zero(t, len(b.failedUnseen), "failed unseen")
	assert.Zero(t, len(b.resumedTooMuch), "resumed too often")
	assert.NotEmpty(t, b.resumed, "some failed runs must have been resumed")
}

func noneRepeated(t *testing.T, b balance) {
	promiseKept(t, b)
	assert.Zero(t, len(b.cutOff), "repeated after a cut-off")
}

func someLost(t *testing.T, b balance) {
	assert.NotEmpty(t, b.lost, "the ledger must see what this store loses")
}

// ledger runs the set-ups side by side, and prints a table for each list of columns.
func ledger(t *testing.T, setUps []setUp, tables ...[]column[balance]) {
	testkit.Binary(t)
	rows := make([]named[balance], len(setUps))
	var running sync.WaitGroup
	for i, s := range setUps {
		// Not t.Parallel, whose limit is the cores: a set-up mostly waits for its faults to pass.
		running.Go(func() {
			t.Run(s.name, func(t *testing.T) { rows[i] = named[balance]{s.name, s.measure(t, uint64(i))} })
		})
	}
	running.Wait()
	fmt.Printf("\nSeed %d\n\n", *seed)
	for _, columns := range tables {
		fmt.Println(table(columns, rows))
	}
}

func (s setUp) size() (requests, faults int) {
	events, faults := *eventCount, *faultCount
	if events == 0 {
		events = s.mix.firstEvent(shortRun)
	}
	if s.minor && faults/5 >= len(s.faults) {
		events, faults = events/5, faults/5
	}
	return s.mix.requestsFor(events), max(faults, len(s.faults))
}

func (s setUp) measure(t *testing.T, stream uint64) balance {
	requests, faults := s.size()
	require.GreaterOrEqual(t, requests, minRequestsPerFault*faults, "-events is too low for %d faults", faults)

	random := rand.New(rand.NewPCG(*seed, stream))
	blows := schedule(s.faults, faults, random)
	r := startRig(t, s, requests, random)
	injuries := r.suffer(blows)
	r.drain()
	r.finish()
	b := settle(r.entries, injuries, *transit)
	if s.follows() {
		b.breaches, b.endings = findBreaches(s.mix, r.entries, injuries, *transit), r.endings()
	}

	t.Logf("answers: %v", r.senders.answers)
	for answer := range r.senders.answers {
		assert.Contains(t, []string{"200 delivered", "200 duplicate", "202 queued", "202 duplicate", "202 dead", "503 refused", noAnswer}, answer)
	}
	assert.Equal(t, b.events, b.acknowledged)
	s.check(t, b)
	if t.Failed() {
		suspects := slices.Concat(b.lost, b.noCause, b.failedUnseen, b.resumedTooMuch, b.overtaken, b.inTwoBatches, b.halfStored, b.deadNeverRun)
		for _, n := range suspects[:min(len(suspects), 10)] {
			t.Log(r.evidence(n, injuries))
		}
	}
	return b
}

// evidence tells an event's runs, the faults around them, and what the instances logged of it.
func (r *rig) evidence(n int, injuries []injury) string {
	var text strings.Builder
	e, request := r.entries[n], r.mix.requestsFor(n+1)-1
	fmt.Fprintf(&text, "event %d of request %d to route %s, dead letter: %v\n", n, request, r.mix.laneOf(request).route, e.dead)
	unix := func(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }
	for _, run := range e.runs {
		fmt.Fprintf(&text, "%.3f %s attempt %d by instance %d\n", unix(run.at), run.id, run.attempt, run.instance)
	}
	share := n * len(injuries) / len(r.entries)
	for _, i := range injuries[max(0, share-1):min(len(injuries), share+3)] {
		fmt.Fprintf(&text, "%.3f to %.3f %s, instance %d\n", unix(i.began), unix(i.over), i.name, i.instance)
	}
	for instance, caddy := range r.caddies {
		for line := range strings.Lines(caddy.Logs()) {
			if slices.ContainsFunc(e.runs, func(run run) bool { return strings.Contains(line, run.id) }) {
				fmt.Fprintf(&text, "instance %d: %s", instance, line)
			}
		}
	}
	return text.String()
}
