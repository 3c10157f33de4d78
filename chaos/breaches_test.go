package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/event"
)

// breaches lists the events for which a flow has not kept its word.
type breaches struct{ overtaken, late, inTwoBatches, halfStored []int }

func findBreaches(m mix, entries []entry, injuries []injury, transit time.Duration) (b breaches) {
	for request := range m.requestsFor(len(entries)) {
		l, first := m.laneOf(request), m.firstEvent(request)
		for part, e := range entries[first : first+l.each] {
			if len(e.runs) == 0 {
				continue
			}
			if slices.ContainsFunc(e.runs, func(other run) bool { return other.id != e.runs[0].id }) {
				b.inTwoBatches = append(b.inTwoBatches, first+part)
			}
			// One write gives its events consecutive ids. Had a sender's retry stored the rest, they would not be.
			if head := entries[first].runs; len(head) == 0 || event.ID(head[0].id).Plus("r", part).Serial() != event.ID(e.runs[0].id).Serial() {
				b.halfStored = append(b.halfStored, first+part)
			}
		}
		if next := m.firstEvent(request + m.groups()); l.inOrder && next < len(entries) && len(entries[next].runs) > 0 {
			b.checkOrder(first, entries[first].runs, entries[next].runs[0], injuries, transit)
		}
	}
	return b
}

// checkOrder holds the runs of event n against the first run of the next event in its group.
func (b *breaches) checkOrder(n int, runs []run, next run, injuries []injury, transit time.Duration) {
	for _, own := range runs {
		last := slices.MaxFunc(runs, func(a, b run) int { return a.attempt - b.attempt })
		switch {
		case own.at.Before(next.at), own.id == next.id && own.attempt != next.attempt:
		case own.attempt < last.attempt && slices.ContainsFunc(injuries, func(i injury) bool { return i.explains(own, last, transit) }):
			// An instance has sent an attempt whose lease it had lost.
			b.late = append(b.late, n)
		default:
			b.overtaken = append(b.overtaken, n)
		}
	}
}

func TestFindBreaches(t *testing.T) {
	id := event.NewID("r", time.Now())
	ran := func(n, attempt int, second int64) run {
		return run{string(id.Plus("r", n)), attempt, 0, time.Unix(second, 0)}
	}
	line := mix{{"r", ordered}}
	entries := make([]entry, line.groups()+4)
	for n, runs := range [][]run{{ran(0, 1, 1)}, {ran(1, 1, 6)}, {ran(2, 2, 4), ran(2, 1, 6)}, {ran(3, 1, 1), ran(4, 1, 2)}} {
		entries[n].runs, entries[line.groups()+n].runs = runs, []run{ran(line.groups()+n, 1, 5)}
	}
	paused := []injury{{cutsOff: true, began: time.Unix(1, 0), over: time.Unix(6, 0)}}
	require.Equal(t, breaches{overtaken: []int{1}, late: []int{2}, inTwoBatches: []int{3}}, findBreaches(line, entries, paused, time.Second))
	require.Equal(t, []int{1, 2}, findBreaches(line, entries, nil, time.Second).overtaken)
	parts := []entry{{runs: []run{ran(20, 1, 1)}}, {runs: []run{ran(0, 1, 1)}}, {runs: []run{ran(1, 1, 1)}}, {runs: []run{ran(9, 1, 1)}}}
	require.Equal(t, []int{3}, findBreaches(mix{{"a", plain}, {"r", &flow{each: 3}}}, parts, nil, 0).halfStored)
}
