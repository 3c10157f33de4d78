package n8nrun

import (
	"maps"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
)

const (
	// forgetAfter is how long the follower remembers an event or execution that it hasn't met again.
	forgetAfter = 5 * time.Minute
	// An older n8n, and some triggers, answer before the execution is written. So it gets writeGrace in any case, and
	// slowWriteGrace while executions are missing from the end of a record that has no gap, as under load.
	writeGrace, slowWriteGrace = time.Second, 15 * time.Second
	// An answer that takes slowAnswer comes well after its execution was written, so that clocks may be off by more than answerSlack.
	slowAnswer, answerSlack = 500 * time.Millisecond, 100 * time.Millisecond
)

// memory is what the leader carries from one look to the next. All of it can be found again.
type memory struct {
	// tracks is by an event's token, so that it starts afresh with every change.
	tracks     map[string]*track
	executions map[string]*sighting
	// changed is when an event last came or changed.
	changed time.Time
	// epoch is that of the surveys on which the tracks rest.
	epoch int
}

func newMemory() *memory {
	return &memory{tracks: map[string]*track{}, executions: map[string]*sighting{}}
}

type track struct {
	first, last time.Time
	// ceiling is the highest id that the event's execution can have, once fixed.
	ceiling int64
	fixed   bool
	// untraced means that n8n showed fewer executions than there were events.
	untraced bool
	items    *n8n.Items
}

func (m *memory) track(ev *event.Event) *track {
	key, now := string(ev.ID)+ev.Token, time.Now()
	if m.tracks[key] == nil {
		m.tracks[key], m.changed = &track{first: now}, now
	}
	m.tracks[key].last = now
	return m.tracks[key]
}

func (m *memory) forgetOld() {
	maps.DeleteFunc(m.tracks, func(_ string, t *track) bool { return time.Since(t.last) > forgetAfter })
	maps.DeleteFunc(m.executions, func(_ string, s *sighting) bool { return time.Since(s.last) > forgetAfter })
}

// fixCeilings does so early, since an event waits for every execution below its ceiling.
func (l *look) fixCeilings(events []*event.Event) {
	if !l.survey.Settled {
		return
	}
	slices.SortFunc(events, func(a, b *event.Event) int { return b.LastAttempt().At.Compare(a.LastAttempt().At) })
	doubted, grace := l.countTraces(events), saveGrace
	if l.survey.Whole {
		grace = slowWriteGrace
	}
	for i, ev := range events {
		t := l.memory.track(ev)
		if t.fixed {
			continue
		}
		last, written := ev.LastAttempt(), l.survey.WritesFirst(ev.Request.URI)
		if t.ceiling = l.survey.Top; written && last.Ended().Sub(last.At) >= slowAnswer {
			t.ceiling = l.survey.TopAt(last.Ended().Add(answerSlack))
		}
		t.fixed = (written || l.began.Sub(last.Ended()) >= writeGrace) && (i >= doubted || time.Since(t.first) >= grace)
		if t.untraced && !t.fixed {
			l.mirror.Expect()
		}
	}
}

// countTraces returns how many of the newest events may be without an execution: if fewer than n have begun
// since the nth newest was sent, any of those n may be. It marks as untraced as many as are missing.
func (l *look) countTraces(newestFirst []*event.Event) (doubted int) {
	among := map[event.ID]bool{}
	for _, ev := range newestFirst {
		among[ev.ID] = true
	}
	traces := slices.DeleteFunc(slices.Clone(l.requests), func(listed n8n.Execution) bool {
		x, read := l.known(listed)
		return read && !x.Anonymous() && !among[x.Origin.Event]
	})
	traced := 0
	for i, ev := range newestFirst {
		t := l.memory.track(ev)
		if t.fixed && t.untraced {
			continue
		}
		missing := traced >= len(traces) || l.survey.BeganBefore(traces[traced], ev.LastAttempt().At.Add(-100*time.Millisecond))
		if !t.fixed {
			t.untraced = missing
		}
		if missing {
			doubted = i + 1
		} else {
			traced++
		}
	}
	return doubted
}
