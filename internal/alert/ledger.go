package alert

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
)

const (
	// maxSeen is how many ids are remembered, to make a repeated Add harmless.
	maxSeen = 1000
	// maxKinds is how many kinds a channel keeps apart. Further ones are counted together.
	maxKinds = 100
	// maxConditions may be active at once. Further ones alert once there is room.
	maxConditions = 1000
	// staleAfter ends what a removed channel or route left behind.
	staleAfter = 7 * 24 * time.Hour

	// pace is the pause between a channel's messages.
	pace = time.Second
	// lease outlasts a send and the two store calls around it.
	lease = sendTimeout + 2*storeTimeout

	firstRetry, slowestRetry                   = time.Second, time.Minute
	firstPermanentRetry, slowestPermanentRetry = time.Minute, 15 * time.Minute
)

// ledger is the one stored record, which all instances share.
type ledger struct {
	Seen []string `json:"seen,omitzero"`
	// Active says since when each condition has held.
	Active map[string]time.Time `json:"active"`
	Queues map[string]*queue    `json:"queues"`
}

// queue is what one channel has yet to send.
type queue struct {
	Groups map[string]*group `json:"groups"`
	Flight *flight           `json:"flight,omitzero"`
	// NotBefore holds the whole channel, for its pace or a service's Retry-After.
	NotBefore time.Time `json:"not_before,omitzero"`
	Used      time.Time `json:"used"`
}

// group is the alerts of one kind.
type group struct {
	Pending *Alert `json:"pending,omitzero"`
	// Due is when Pending may go: after the interval, or after a backoff.
	Due      time.Time `json:"due"`
	Failures int       `json:"failures,omitzero"`
	// Began is set while the last message was of a condition that began and didn't flap.
	Began bool `json:"began,omitzero"`
}

// flight is the message being sent. If its lease ends, it goes back to its group.
type flight struct {
	Kind   string    `json:"kind"`
	Alert  Alert     `json:"alert"`
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

func shortHash(texts ...string) string {
	sum := idempotency.Sum(texts...)
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

func (a Alert) kind() string {
	if a.AnyPath {
		a.Path = ""
	}
	if a.Condition {
		return shortHash("condition", a.Route, a.Workflow+a.Path, a.Cause)
	}
	return shortHash("failure", a.Route, a.Workflow+a.Path, a.Cause)
}

// tidy drops what has had its time, and gives each of the channels a queue.
func (l *ledger) tidy(channels []recipient, now time.Time) {
	if l.Queues == nil {
		l.Queues, l.Active = map[string]*queue{}, map[string]time.Time{}
	}
	for _, c := range channels {
		if l.Queues[c.queue] == nil {
			l.Queues[c.queue] = &queue{Groups: map[string]*group{}}
			l.adopt(c, channels, now)
		}
		l.Queues[c.queue].Used = now
	}
	maps.DeleteFunc(l.Active, func(_ string, since time.Time) bool { return now.Sub(since) > staleAfter })
	maps.DeleteFunc(l.Queues, func(_ string, q *queue) bool { return now.Sub(q.Used) > staleAfter })
	for _, q := range l.Queues {
		maps.DeleteFunc(q.Groups, func(kind string, g *group) bool {
			return g.Pending == nil && !g.Due.After(now) && (q.Flight == nil || q.Flight.Kind != kind)
		})
	}
}

// adopt gives a new queue what it hears of the alerts that channels of its type have left unsent, as when their routes have changed.
func (l *ledger) adopt(heir recipient, channels []recipient, now time.Time) {
	for name, q := range l.Queues {
		if !strings.HasPrefix(name, heir.channelType) || slices.ContainsFunc(channels, func(c recipient) bool { return c.queue == name }) {
			continue
		}
		if q.Flight != nil && !q.Flight.Until.After(now) {
			q.putBack()
		}
		for _, g := range q.Groups {
			if g.Pending != nil && heir.Routes.Has(g.Pending.Route) {
				l.Queues[heir.queue].add(*g.Pending, now)
				g.Pending = nil
			}
		}
	}
}

// remember reports whether id is new.
func (l *ledger) remember(id string) bool {
	hash := shortHash(id)
	if slices.Contains(l.Seen, hash) {
		return false
	}
	l.Seen = append(l.Seen[max(0, len(l.Seen)+1-maxSeen):], hash)
	return true
}

// turn reports whether a condition changed.
func (l *ledger) turn(kind string, active bool, now time.Time) bool {
	switch _, was := l.Active[kind]; {
	case active == was, active && len(l.Active) >= maxConditions:
		return false
	case active:
		l.Active[kind] = now
	default:
		delete(l.Active, kind)
	}
	return true
}

// forget takes an event's path, and what its upstream said, out of the alerts that wait, and reports whether any had that.
func (l *ledger) forget(eventID string) (changed bool) {
	blank := func(a *Alert) {
		if a != nil && a.EventID == eventID && (a.Error+a.Tried+a.Path != "" || a.Verdict != nil) {
			a.Error, a.Tried, a.Path, a.Verdict, changed = "", "", "", nil, true
		}
	}
	for _, q := range l.Queues {
		for _, g := range q.Groups {
			blank(g.Pending)
		}
		if q.Flight != nil {
			blank(&q.Flight.Alert)
		}
	}
	return changed
}

func (q *queue) add(a Alert, now time.Time) {
	kind := a.kind()
	if q.Groups[kind] == nil && len(q.Groups) >= maxKinds {
		kind = "other"
		a = Alert{
			Cause: kind, Title: "More kinds of alert than can be kept apart", Hint: "The latest was " + a.subject(),
			Count: a.Count, EventIDs: a.EventIDs,
		}
	}
	if q.Groups[kind] == nil {
		q.Groups[kind] = &group{Due: now}
	}
	g := q.Groups[kind]
	g.Pending = merge(g.Pending, &a)
	if g.Began {
		g.hastenEnd(now)
	}
}

// hastenEnd lets the end of a condition that didn't flap go without waiting for the interval.
func (g *group) hastenEnd(now time.Time) {
	if g.Pending != nil && g.Pending.Resolved && g.Pending.Count == 1 {
		g.Due = now
	}
}

// next returns the kind that is due first and when it may go, or "" if none waits.
func (q *queue) next() (kind string, at time.Time) {
	for k, g := range q.Groups {
		if g.Pending != nil && (kind == "" || g.Due.Before(at)) {
			kind, at = k, g.Due
		}
	}
	if at.Before(q.NotBefore) {
		at = q.NotBefore
	}
	return kind, at
}

// claim puts the next due message in flight for holder, and reports whether it did.
func (q *queue) claim(holder string, now time.Time) bool {
	if f := q.Flight; f != nil {
		// The holder's own flight is a claim whose reply was lost.
		if f.Holder != holder && f.Until.After(now) {
			return false
		}
		q.putBack()
	}
	kind, at := q.next()
	if kind == "" || at.After(now) {
		return false
	}
	g := q.Groups[kind]
	q.Flight = &flight{Kind: kind, Alert: *g.Pending, Holder: holder, Until: now.Add(lease)}
	g.Pending, g.Began = nil, false
	return true
}

func (q *queue) putBack() {
	g := q.Groups[q.Flight.Kind]
	g.Pending, q.Flight = merge(&q.Flight.Alert, g.Pending), nil
}

func (q *queue) heldBy(holder string) bool { return q.Flight != nil && q.Flight.Holder == holder }

func (q *queue) sent(interval time.Duration, now time.Time) {
	g, a := q.Groups[q.Flight.Kind], q.Flight.Alert
	g.Due, g.Failures = now.Add(interval), 0
	g.Began = a.Condition && !a.Resolved && a.Count == 1
	if g.Began {
		g.hastenEnd(now)
	}
	q.Flight, q.NotBefore = nil, now.Add(pace)
}

// failed backs off one group only, so that a message the service won't take holds up no other.
func (q *queue) failed(failure sendError, now time.Time) {
	first, slowest := firstRetry, slowestRetry
	if failure.permanent {
		first, slowest = firstPermanentRetry, slowestPermanentRetry
	}
	g := q.Groups[q.Flight.Kind]
	g.Due = now.Add(min(first<<min(g.Failures, 10), slowest))
	g.Failures++
	q.NotBefore = now.Add(max(pace, failure.retryAfter))
	q.putBack()
}

// forgive ends every backoff, since a restart or reload may have put the channel right.
func (q *queue) forgive(now time.Time) (changed bool) {
	for _, g := range q.Groups {
		if g.Failures > 0 {
			g.Due, g.Failures, q.NotBefore, changed = now, 0, now, true
		}
	}
	return changed
}
