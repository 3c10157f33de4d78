package chaos

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const everyInstance = -1

// run is one request that the receiver got.
type run struct {
	id                string
	attempt, instance int
	at                time.Time
}

// injury is a fault as it happened.
type injury struct {
	name        string
	cutsOff     bool
	powerCut    bool
	instance    int
	began, over time.Time
}

// explains reports whether the fault can have cut off the earlier run. An attempt may be under way unseen
// by the receiver for transit: from its lease to its arrival, and from its arrival until its result is stored.
func (i injury) explains(earlier, repeat run, transit time.Duration) bool {
	return i.cutsOff && (i.instance == everyInstance || i.instance == earlier.instance) && repeat.at.After(i.began) &&
		earlier.at.After(i.began.Add(-transit)) && earlier.at.Before(i.over.Add(transit))
}

// entry is all that is known of one event.
type entry struct {
	acknowledged, dead bool
	runs               []run
}

// balance is a set-up's row. Its lists hold an event's number once for each case.
type balance struct {
	events, faults, powerCuts, acknowledged int
	lost, deadNeverRun                      []int
	noCause, cutOff                         []int
	breaches
	endings
}

func settle(entries []entry, injuries []injury, transit time.Duration) balance {
	b := balance{events: len(entries), faults: len(injuries)}
	for _, i := range injuries {
		if i.powerCut {
			b.powerCuts++
		}
	}
	for n, e := range entries {
		if e.acknowledged {
			b.acknowledged++
		}
		switch {
		case len(e.runs) > 0:
		case e.dead:
			b.deadNeverRun = append(b.deadNeverRun, n)
		case e.acknowledged:
			b.lost = append(b.lost, n)
		}
		// By attempt and not by time: a paused instance can send its attempt after its successor has.
		runs := slices.SortedFunc(slices.Values(e.runs), func(a, b run) int { return cmp.Compare(a.attempt, b.attempt) })
		for i := 1; i < len(runs); i++ {
			earlier, repeat := runs[i-1], runs[i]
			if repeat.id == earlier.id && repeat.attempt > earlier.attempt &&
				slices.ContainsFunc(injuries, func(i injury) bool { return i.explains(earlier, repeat, transit) }) {
				b.cutOff = append(b.cutOff, n)
			} else {
				b.noCause = append(b.noCause, n)
			}
		}
	}
	return b
}

func TestSettle(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	injuries := []injury{
		{name: "power cut", cutsOff: true, powerCut: true, instance: 0, began: at(10), over: at(12)},
		{name: "reload", instance: 0, began: at(20), over: at(22)},
		{name: "outage", cutsOff: true, instance: everyInstance, began: at(30), over: at(32)},
	}
	ran := func(runs ...run) entry { return entry{acknowledged: true, runs: runs} }
	second, justBefore := run{"a", 2, 1, at(40)}, at(10).Add(-700*time.Millisecond)
	require.Equal(t, balance{
		events: 15, faults: 3, powerCuts: 1, acknowledged: 14,
		lost: []int{2}, deadNeverRun: []int{3}, cutOff: []int{4, 5, 12, 13}, noCause: []int{6, 7, 8, 9, 10, 11, 12, 14},
	}, settle([]entry{
		0:  ran(run{"a", 1, 0, at(11)}),
		1:  {},
		2:  {acknowledged: true},
		3:  {acknowledged: true, dead: true},
		4:  ran(run{"a", 1, 0, at(11)}, second),
		5:  ran(run{"a", 1, 1, at(31)}, second),
		6:  ran(run{"b", 1, 0, at(11)}, second), // another id
		7:  ran(run{"a", 2, 0, at(11)}, second), // the same attempt
		8:  ran(run{"a", 1, 1, at(11)}, second), // another instance's fault
		9:  ran(run{"a", 1, 0, at(21)}, second), // a reload
		10: ran(run{"a", 1, 0, at(9)}, second),  // before the fault
		11: ran(run{"a", 1, 0, at(13)}, second), // after it
		12: ran(run{"a", 1, 0, at(11)}, second, run{"a", 3, 0, at(50)}),
		13: ran(run{"a", 1, 0, justBefore}, second),                     // its result was on its way to the store
		14: ran(run{"a", 1, 0, justBefore}, run{"a", 2, 1, justBefore}), // repeated before the fault
	}, injuries, time.Second))
}
