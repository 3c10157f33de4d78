package triage

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	maxInFlight = 4
	// keepPace is how long a call's duration says something about the next one's.
	keepPace = 30 * time.Second
)

// line gives calls their turns at a judge, in order. It sends away those that would not be answered by their deadlines:
// else each would wait out most of its time, and then take a turn only to be cut off. The zero value is ready.
type line struct {
	mu                sync.Mutex
	inFlight, waiting []*place
	// took is how long the latest call was in flight, and ended when it ended.
	took  time.Duration
	ended time.Time
}

// place is one call's.
type place struct {
	deadline, began time.Time
	// admitted gets one value, when the call's wait is over.
	admitted chan bool
}

// enter waits for a turn, which leave ends. ctx has a deadline.
func (l *line) enter(ctx context.Context) (leave func(), ok bool) {
	p := &place{admitted: make(chan bool, 1)}
	p.deadline, _ = ctx.Deadline()
	l.join(p)
	defer context.AfterFunc(ctx, func() { l.drop(p) })()
	return func() { l.leave(p) }, <-p.admitted
}

func (l *line) join(p *place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inFlight) == 0 && time.Since(l.ended) > keepPace {
		l.took = 0
	}
	// A newcomer always gets a free turn, so that a judge can show that it has recovered.
	if len(l.inFlight) < maxInFlight {
		l.admit(p)
	} else {
		l.sort(p)
	}
}

func (l *line) admit(p *place) {
	p.began, l.inFlight = time.Now(), append(l.inFlight, p)
	p.admitted <- true
}

// sort gives a call a turn, puts it at the back of the line, or sends it away.
func (l *line) sort(p *place) {
	wait, free := time.Duration(0), len(l.inFlight) < maxInFlight
	if ahead := len(l.waiting); !free {
		wait = max(l.took-time.Since(l.inFlight[ahead%maxInFlight].began), 0) + time.Duration(ahead/maxInFlight)*l.took
	}
	switch {
	case wait+l.took >= time.Until(p.deadline):
		p.admitted <- false
	case free:
		l.admit(p)
	default:
		l.waiting = append(l.waiting, p)
	}
}

func (l *line) drop(p *place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, p); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
		p.admitted <- false
	}
}

// leave passes a turn on, and sorts the line anew by the call that had it.
func (l *line) leave(p *place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight = slices.DeleteFunc(l.inFlight, func(other *place) bool { return other == p })
	l.took, l.ended = time.Since(p.began), time.Now()
	waiting := l.waiting
	l.waiting = nil
	for _, next := range waiting {
		l.sort(next)
	}
}
