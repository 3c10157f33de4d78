package filestore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Keys in a route's events table are a serial and one of these.
const (
	suffixStatus   = "s"
	suffixEnvelope = "e"
	suffixProgress = "p"
)

// timeline is an index whose keys are a time and a name.
type timeline string

const (
	due     timeline = "due/"
	chores  timeline = "chore/"
	leases  timeline = "lease/"
	history timeline = "history/"
	expiry  timeline = "expiry/"
)

func (r *route) timeline(line timeline) table    { return r.index + table(line) }
func (r *route) inState(state event.State) table { return r.index + "state/" + table(state) + "/" }
func (r *route) byCause(cause retrypolicy.Cause) table {
	return r.index + "cause/" + table(cause) + "/"
}
func (r *route) byKey(tag string) table { return r.index + "key/" + table(tag) }
func (r *route) paths() table           { return r.index + "path/" }

// present is the value of an index entry.
var present = []byte{1}

// route is one route's tables within a transaction.
type route struct {
	*txn
	name string
	// Bodies are apart because bbolt rewrites a whole page for any change in it.
	events, bodies, slots, index, reviews table
	meta                                  meta
}

type meta struct {
	States        map[event.State]int64       `json:"states"`
	Causes        map[retrypolicy.Cause]int64 `json:"causes"`
	Bytes         int64                       `json:"bytes"`
	HistoryBytes  int64                       `json:"history_bytes"`
	Unrouted      int64                       `json:"unrouted"`
	UnroutedBytes int64                       `json:"unrouted_bytes"`
	Paths         int                         `json:"paths"`
	Reviews       int                         `json:"reviews,omitzero"`
	LastStart     time.Time                   `json:"last_start,omitzero"`
	Breaker       retrypolicy.BreakerState    `json:"breaker"`
	Probe         string                      `json:"probe,omitzero"`
	Paused        bool                        `json:"paused,omitzero"`
}

// route opens a route's tables. In a write it creates the route.
func (t *txn) route(name string) *route {
	if r := t.routes[name]; r != nil {
		return r
	}
	base := table(name + "\x00")
	r := &route{
		txn: t, name: name, events: base + "e", bodies: base + "b", slots: base + "s", index: base + "i", reviews: base + "r",
		meta: meta{States: map[event.State]int64{}, Causes: map[retrypolicy.Cause]int64{}},
	}
	t.routes[name] = r
	if stored := t.get(routeMetas, name); stored != nil {
		t.check(json.Unmarshal(stored, &r.meta))
	} else {
		t.dirty = true
	}
	return r
}

// record is an event's status with what only the store knows of it.
type record struct {
	event.Status
	serial string
	// at is the record's place in its timeline, or zero if it is in none.
	at              time.Time
	copied, expired bool
}

const (
	flagCopied = 1 << iota
	flagExpired
)

func (r *route) load(serial string) (record, bool) {
	stored := r.get(r.events, serial+suffixStatus)
	if len(stored) <= stampLen {
		return record{}, false
	}
	status, err := event.DecodeStatus(string(stored[stampLen+1:]))
	r.check(err)
	flags := stored[stampLen]
	rec := record{Status: status, serial: serial, copied: flags&flagCopied != 0, expired: flags&flagExpired != 0}
	if at := unstamp(stored); !at.Equal(time.Time{}) {
		rec.at = at
	}
	return rec, true
}

func (rec record) encode() []byte {
	var flags byte
	if rec.copied {
		flags |= flagCopied
	}
	if rec.expired {
		flags |= flagExpired
	}
	return append(append(stamp(rec.at), flags), rec.Encode()...)
}

func (rec record) timeline() timeline {
	switch {
	case rec.State == event.Pending:
		return due
	case rec.State == event.Delivering:
		return leases
	case rec.State.Finished():
		return history
	}
	return chores
}

// enter stores a record, with its index entries and counts.
func (r *route) enter(rec record) {
	r.put(r.events, rec.serial+suffixStatus, rec.encode())
	r.account(rec, 1, r.addEntry)
}

func (r *route) addEntry(index table, key string) { r.add(index, key, present) }

// leave undoes the index entries and counts of enter.
func (r *route) leave(rec record) {
	r.account(rec, -1, r.delete)
}

func (r *route) account(rec record, sign int64, index func(table, string)) {
	m := &r.meta
	m.States[rec.State] += sign
	index(r.inState(rec.State), rec.serial)
	if !rec.at.IsZero() {
		index(r.timeline(rec.timeline()), timed(rec.at, rec.serial))
	}
	if rec.State.Finished() {
		m.HistoryBytes += sign * rec.Size
		return
	}
	m.Bytes += sign * rec.Size
	if rec.State == event.Dead {
		m.Causes[rec.Cause] += sign
		index(r.byCause(rec.Cause), rec.serial)
	}
	if rec.Unrouted {
		m.Unrouted += sign
		m.UnroutedBytes += sign * rec.Size
	}
}

// erase deletes an event that has left its indexes.
func (r *route) erase(serial string) {
	envelope, err := event.DecodeEnvelope(string(r.get(r.events, serial+suffixEnvelope)))
	r.check(err)
	r.delete(r.byKey(store.KeyTag(envelope.Key)), serial)
	r.delete(r.bodies, serial)
	for _, suffix := range []string{suffixStatus, suffixEnvelope, suffixProgress} {
		r.delete(r.events, serial+suffix)
	}
}

func (r *route) event(rec record, withBody bool) *event.Event {
	e := &event.Event{ID: event.JoinID(r.name, rec.serial), Status: rec.Status}
	var err error
	if e.Envelope, err = event.DecodeEnvelope(string(r.get(r.events, rec.serial+suffixEnvelope))); err == nil {
		err = json.Unmarshal(r.get(r.events, rec.serial+suffixProgress), &e.Progress)
	}
	if err != nil {
		r.check(fmt.Errorf("event %s: %w", e.ID, err))
	}
	if withBody {
		e.Body = bytes.Clone(r.get(r.bodies, rec.serial))
	}
	return e
}

func timed(at time.Time, name string) string { return string(stamp(at)) + name }

// ready returns up to limit names whose time in the timeline is not after by.
func (r *route) ready(line timeline, by time.Time, limit int) []string {
	var names []string
	for key := range r.ascend(r.timeline(line), "") {
		if len(names) >= limit || unstamp(key).After(by) {
			break
		}
		names = append(names, key[stampLen:])
	}
	return names
}

func (r *route) earliest(line timeline) (at time.Time, name string, ok bool) {
	if key, ok := r.first(r.timeline(line)); ok {
		return unstamp(key), key[stampLen:], true
	}
	return time.Time{}, "", false
}
