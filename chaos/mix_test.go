package chaos

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// lane is a route and what it does with a request.
type lane struct {
	route string
	*flow
}

// mix is a set-up's lanes, which take the requests in turn. A route may have several. Requests and events are each numbered from 0.
type mix []lane

var (
	// These routes have their keys on one shard each of a three-shard Cluster.
	plainMix = mix{{"a", plain}, {"b", plain}, {"c", plain}}
	// One turn of these is 20 events. The kinds that cost most have the least, so that a million take minutes.
	fullMix = mix{
		{"a", plain}, {"also", branched}, {"ordered", ordered}, {"a", plain}, {"also", branched},
		{"gathered", gathered}, {"split", splitUp}, {"a", plain}, {"also", branched}, {"followed", followed},
	}
)

// groupsPerLane is how many events of a lane that keeps order can run at once.
const groupsPerLane = 16

func (m mix) laneOf(request int) lane { return m[request%len(m)] }

// groups is also the distance from a request to the next of its group.
func (m mix) groups() int { return groupsPerLane * len(m) }

func (m mix) body(request int) string { return m.laneOf(request).body(request, request%m.groups()) }

// firstEvent returns the number of a request's first event, which is how many the requests before it make.
func (m mix) firstEvent(request int) (n int) {
	for i, l := range m {
		n += l.each * ((request + len(m) - 1 - i) / len(m))
	}
	return n
}

// requestsFor returns the fewest requests that make so many events.
func (m mix) requestsFor(events int) int {
	requests := events / m.firstEvent(len(m)) * len(m)
	for m.firstEvent(requests) < events {
		requests++
	}
	return requests
}

// distinct has one lane for each route.
func (m mix) distinct() (lanes []lane) {
	for _, l := range m {
		if !slices.Contains(lanes, l) {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

// routes has the branches too.
func (m mix) routes() (all []string) {
	for _, l := range m.distinct() {
		if all = append(all, l.route); l.branch != "" {
			all = append(all, l.route+l.branch)
		}
	}
	return all
}

func TestMixNumbersEvents(t *testing.T) {
	var firsts []int
	for request := range 12 {
		firsts = append(firsts, fullMix.firstEvent(request))
	}
	require.Equal(t, []int{0, 1, 3, 4, 5, 7, 8, 16, 17, 19, 20, 21}, firsts)
	require.Equal(t, 500_000, fullMix.requestsFor(1_000_000))
	require.Equal(t, 17, fullMix.requestsFor(30))
}
