package filestore

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// lane is what a route knows of one of its paths. That of an idle, healthy path is not stored.
type lane struct {
	Name     string `json:"name,omitzero"`
	InFlight int64  `json:"in_flight,omitzero"`
	Busy     int64  `json:"busy,omitzero"`
	Parked   int64  `json:"parked,omitzero"`
	// Heard is when the path last answered, or began to have attempts in flight, in microseconds.
	Heard   int64                    `json:"heard,omitzero"`
	Paused  bool                     `json:"paused,omitzero"`
	Breaker retrypolicy.BreakerState `json:"breaker,omitzero"`
	Probe   string                   `json:"probe,omitzero"`
	// ForgetAt is when Breaker is reset, unless events wait for it.
	ForgetAt time.Time `json:"forget_at,omitzero"`

	path    idempotency.Digest
	stored  []byte
	watched bool
}

func (r *route) lane(path idempotency.Digest) *lane {
	if l := r.opened[path]; l != nil {
		return l
	}
	l := &lane{path: path, stored: r.txn.get(r.lanes(), string(path[:]))}
	if l.stored != nil && json.Unmarshal(l.stored, l) != nil {
		r.txn.check(errDamagedIndex)
	}
	if l.watched = l.needsWatching(); r.opened == nil {
		r.opened = map[idempotency.Digest]*lane{}
	}
	r.opened[path] = l
	return l
}

// watchedLanes returns those that are paused, or have failures or parked events.
func (r *route) watchedLanes() (lanes []*lane) {
	for _, l := range r.opened {
		l.index(r)
	}
	if r.meta.Watched == 0 {
		return nil
	}
	for path := range r.txn.ascend(r.watched(), "") {
		lanes = append(lanes, r.lane(idempotency.Digest([]byte(path))))
	}
	return lanes
}

func (l *lane) troubled() bool      { return l.Breaker.Open() || len(l.Breaker.Tripped) > 0 }
func (l *lane) needsWatching() bool { return l.Paused || l.Parked > 0 || l.troubled() }

// index brings the list of watched lanes up to date.
func (l *lane) index(r *route) {
	if l.watched == l.needsWatching() {
		return
	}
	if l.watched = !l.watched; l.watched {
		r.meta.Watched++
		r.txn.put(r.watched(), string(l.path[:]), present)
	} else {
		r.meta.Watched--
		r.txn.delete(r.watched(), string(l.path[:]))
	}
}

func (l *lane) save(r *route) {
	if l.index(r); !l.watched && l.InFlight+l.Busy == 0 {
		if l.stored != nil {
			r.txn.delete(r.lanes(), string(l.path[:]))
		}
		return
	}
	encoded, err := json.Marshal(l)
	if r.txn.check(err); !bytes.Equal(encoded, l.stored) {
		r.txn.put(r.lanes(), string(l.path[:]), encoded)
	}
}

// account never counts below zero, since the records of earlier releases were not counted.
func (l *lane) account(rec record, sign int64, now time.Time) {
	switch {
	case rec.busy:
		l.Busy = max(l.Busy+sign, 0)
	case rec.State != event.Delivering:
		l.Parked += sign
	default:
		if l.InFlight == 0 && !l.troubled() {
			l.Heard = now.UnixMicro()
		}
		l.InFlight = max(l.InFlight+sign, 0)
	}
}

// observe tells the path's breaker and the route's how an attempt has ended.
func (a applier) observe(serial string) {
	r, rules, c := a.route, a.limits.Breaker, a.change
	l, now := r.lane(c.Event.Path), r.txn.now
	isProbe := func(probe *string) bool {
		was := *probe == serial
		if was {
			*probe = ""
		}
		return was
	}
	if c.Signal == retrypolicy.Healthy {
		l.Heard = now.UnixMicro()
	}
	if probe := isProbe(&l.Probe); l.watched || r.meta.Watched < store.MaxWatchedPaths {
		l.Breaker = rules.Observe(l.Breaker, serial, c.Signal, probe, now)
		if name := c.UnwellPath(); name != "" {
			l.Name, l.ForgetAt = name, now.Add(rules.Cooldown+store.PathMemory)
		}
		l.index(r)
	}
	// One path's overload says nothing of the others, so the route's breaker counts it by path.
	witness := serial
	if c.Signal == retrypolicy.Overloaded && rules.Threshold > 0 {
		witness, rules.Threshold = hex.EncodeToString(l.path[:]), max(rules.Threshold, 2)
	}
	r.meta.Breaker = rules.Observe(r.meta.Breaker, witness, c.Signal, isProbe(&r.meta.Probe), now)
}

// notePath takes the path of a new event, which is not yet counted.
func (m *meta) notePath(path idempotency.Digest) {
	m.Mixed = store.Stats{States: m.States}.Undelivered() > 0 && (m.Mixed || m.LastPath != nil && !bytes.Equal(m.LastPath, path[:]))
	m.LastPath = path[:]
}

func (r *route) knowsPath(path idempotency.Digest) bool {
	return r.txn.get(r.paths(), string(path[:])) != nil
}

// describePaths adds the watched lanes to a route's figures.
func (r *route) describePaths(stats *store.Stats) {
	open, knownOpen := 0, 0
	for _, l := range r.watchedLanes() {
		path := event.Path{Digest: l.path, Name: l.Name}
		if oldest, ok := r.timeline(parkedLine(l.path)).earliest(); ok {
			waited := r.txn.now.Sub(oldest.at)
			if stats.OldestDue = max(stats.OldestDue, waited); !l.Paused {
				stats.OldestUnpaused = max(stats.OldestUnpaused, waited)
			}
			path.Name = cmp.Or(path.Name, r.event(record{serial: oldest.name}, false).PathName())
		}
		stats.AddPaths(store.PathStats{Path: path, Paused: l.Paused, BreakerOpen: l.Breaker.Open(), Parked: l.Parked})
		if l.Breaker.Open() {
			if open++; r.knowsPath(l.path) {
				knownOpen++
			}
		}
	}
	stats.BreakerOpen = stats.BreakerOpen || open > 0 && knownOpen == r.meta.Paths
}
