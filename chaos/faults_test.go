package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

// fault is a kind of harm. The target picks an instance or a server, modulo their number.
type fault struct {
	name string
	// harmless means that it must not cut an attempt off, and local that it can only cut off its target's.
	harmless, local bool
	// needsDisk puts the store on a disk whose power can be cut.
	needsDisk bool
	// atLeast is added to the time for which it lasts.
	atLeast time.Duration
	begin   func(r *rig, target int) (heal func())
}

func pick[T any](from []T, target int) T { return from[target%len(from)] }

var (
	killCaddy = fault{name: "kill Caddy", local: true, begin: func(r *rig, target int) func() {
		caddy := pick(r.caddies, target)
		caddy.Kill()
		return caddy.Start
	}}
	pause = fault{name: "pause", local: true, atLeast: lease + lease/4, begin: func(r *rig, target int) func() {
		caddy := pick(r.caddies, target)
		caddy.Signal(syscall.SIGSTOP)
		return func() { caddy.Signal(syscall.SIGCONT) }
	}}
	reload = fault{name: "reload", harmless: true, begin: func(r *rig, target int) func() {
		pick(r.caddies, target).Reload()
		return func() {}
	}}
	outage = fault{name: "upstream outage", begin: func(r *rig, _ int) func() {
		r.receiver.Down()
		return r.receiver.Up
	}}
	killRedis = fault{name: "kill Redis", begin: func(r *rig, target int) func() {
		server := pick(r.servers, target)
		server.Kill()
		return server.Start
	}}
	// The store's machine is Redis's, or else the one instance's.
	powerCut = fault{name: "power cut", needsDisk: true, begin: func(r *rig, target int) func() {
		kill := killCaddy
		if len(r.servers) > 0 {
			kill = killRedis
		}
		restart := kill.begin(r, target)
		r.disk.CutPower()
		return restart
	}}
	// The replica is cut off first, or on loopback it would have every write, waited for or not.
	failover = fault{name: "failover", begin: func(r *rig, _ int) func() {
		master, replica := r.sentinel.Master(), r.sentinel.Replica()
		replica.Signal(syscall.SIGSTOP)
		require.NoError(r.t, master.Client().ClientKillByFilter(r.t.Context(), "TYPE", "replica").Err())
		return func() {
			master.Signal(syscall.SIGSTOP)
			replica.Signal(syscall.SIGCONT)
			r.sentinel.Failover(master, replica)
		}
	}}
	cutReplies   = toxic("cut replies", "timeout", `{"timeout": 50}`)
	delayReplies = toxic("delay replies", "latency", `{"latency": 700, "jitter": 600}`)
)

// toxic harms what Redis sends to one instance. Its commands still arrive, and run.
func toxic(name, kind, attributes string) fault {
	return fault{name: name, local: true, atLeast: 300 * time.Millisecond, begin: func(r *rig, target int) func() {
		toxics := pick(r.proxies, target).Toxics
		_, err := toxics.AddToxicJson(strings.NewReader(
			fmt.Sprintf(`{"name": %q, "type": %q, "stream": "downstream", "attributes": %s}`, name, kind, attributes)))
		require.NoError(r.t, err)
		return func() { require.NoError(r.t, toxics.RemoveToxic(r.t.Context(), name)) }
	}}
}

// withBacklog injects f while the upstream is down, once the store alone has an acknowledged event.
func withBacklog(f fault) fault {
	return fault{name: f.name + " with a backlog", needsDisk: f.needsDisk, begin: func(r *rig, target int) func() {
		r.receiver.Down()
		next := r.senders.released
		return func() {
			testkit.Within(r.t, patience, "an event is acknowledged", r.senders.acknowledged[next].Load)
			f.begin(r, target)()
			r.receiver.Up()
		}
	}}
}

// blow is a fault in a schedule.
type blow struct {
	fault
	target int
	lasts  time.Duration
	// when is how far into the requests before it, from 0 to 1, the fault strikes.
	when float64
}

// schedule deals shuffled rounds of all kinds, so that even a short one has each.
func schedule(kinds []fault, count int, random *rand.Rand) []blow {
	var blows []blow
	for len(blows) < count {
		for _, kind := range random.Perm(len(kinds)) {
			blows = append(blows, blow{
				fault: kinds[kind], target: random.IntN(6), when: 0.3 + 0.4*random.Float64(),
				lasts: kinds[kind].atLeast + time.Duration(50+random.IntN(250))*time.Millisecond,
			})
		}
	}
	return slices.Clip(blows[:count])
}

// suffer gives each blow an equal share of the requests. It strikes amid the
// runs of the first three quarters, and the rest set out while it lasts.
func (r *rig) suffer(blows []blow) (injuries []injury) {
	requests := len(r.senders.acknowledged)
	// A copy comes up to three faults after its request, which is well within the window.
	r.senders.copyReach = 3 * requests / len(blows)
	for i, b := range blows {
		r.book()
		r.catchUp()
		first, end := i*requests/len(blows), (i+1)*requests/len(blows)
		before := (end - first) * 3 / 4
		r.senders.release(first + before)
		r.awaitRun(first + int(b.when*float64(before)))

		hurt := injury{name: b.name, cutsOff: !b.harmless, powerCut: b.needsDisk, instance: everyInstance, began: time.Now()}
		if b.local {
			hurt.instance = b.target % len(r.caddies)
		}
		heal := b.begin(r, b.target)
		r.senders.release(end)
		time.Sleep(b.lasts)
		heal()
		hurt.over = time.Now()
		injuries = append(injuries, hurt)
		if *timeline {
			r.t.Logf("%s: %s for %v", hurt.began.Format(time.StampMilli), b.name, hurt.over.Sub(hurt.began).Round(time.Millisecond))
		}
	}
	return injuries
}
