package filestore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

var keyMeta = []byte("meta")

// Keys in a route's events bucket are a serial and one of these.
const (
	suffixStatus   = "s"
	suffixEnvelope = "e"
	suffixProgress = "p"
)

// timeline is the prefix of index keys that go on with a time and a name.
type timeline string

const (
	due     timeline = "due/"
	chores  timeline = "chore/"
	leases  timeline = "lease/"
	history timeline = "history/"
	expiry  timeline = "expiry/"
)

func stateIndex(state event.State) string       { return "state/" + string(state) + "/" }
func causeIndex(cause retrypolicy.Cause) string { return "cause/" + string(cause) + "/" }
func keyIndex(key string) string                { return "key/" + store.KeyTag(key) }

const pathIndex = "path/"

// present is the value of an index entry.
var present = []byte{1}

// route is one route's buckets within a transaction.
type route struct {
	*txn
	name string
	// Bodies are apart because bbolt rewrites a whole page for any change in it.
	root, events, bodies, slots, index, reviews *bolt.Bucket
	meta                                        meta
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

// route opens a route's buckets, and in a write creates them.
func (t *txn) route(name string) *route {
	if r := t.routes[name]; r != nil {
		return r
	}
	r := &route{txn: t, name: name, meta: meta{States: map[event.State]int64{}, Causes: map[retrypolicy.Cause]int64{}}}
	t.routes[name] = r
	r.root = t.bucket(t.tx.Bucket(bucketRoutes), name)
	r.events, r.bodies = t.bucket(r.root, "events"), t.bucket(r.root, "bodies")
	r.slots, r.index = t.bucket(r.root, "slots"), t.bucket(r.root, "index")
	r.reviews = t.bucket(r.root, "reviews")
	if stored := get(r.root, keyMeta); stored != nil {
		t.check(json.Unmarshal(stored, &r.meta))
	}
	return r
}

func (t *txn) bucket(parent *bolt.Bucket, name string) *bolt.Bucket {
	if parent == nil {
		return nil
	}
	if b := parent.Bucket([]byte(name)); b != nil || !t.tx.Writable() {
		return b
	}
	t.dirty = true
	b, err := parent.CreateBucket([]byte(name))
	t.check(err)
	return b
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
	stored := get(r.events, []byte(serial+suffixStatus))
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
	r.put(r.events, []byte(rec.serial+suffixStatus), rec.encode())
	r.account(rec, 1, func(key []byte) { r.put(r.index, key, present) })
}

// leave undoes the index entries and counts of enter.
func (r *route) leave(rec record) {
	r.account(rec, -1, func(key []byte) { r.delete(r.index, key) })
}

func (r *route) account(rec record, sign int64, index func(key []byte)) {
	m := &r.meta
	m.States[rec.State] += sign
	index([]byte(stateIndex(rec.State) + rec.serial))
	if !rec.at.IsZero() {
		index(rec.timeline().key(rec.at, rec.serial))
	}
	if rec.State.Finished() {
		m.HistoryBytes += sign * rec.Size
		return
	}
	m.Bytes += sign * rec.Size
	if rec.State == event.Dead {
		m.Causes[rec.Cause] += sign
		index([]byte(causeIndex(rec.Cause) + rec.serial))
	}
	if rec.Unrouted {
		m.Unrouted += sign
		m.UnroutedBytes += sign * rec.Size
	}
}

// erase deletes an event that has left its indexes.
func (r *route) erase(serial string) {
	envelope, err := event.DecodeEnvelope(string(get(r.events, []byte(serial+suffixEnvelope))))
	r.check(err)
	r.delete(r.index, []byte(keyIndex(envelope.Key)+serial))
	r.delete(r.bodies, []byte(serial))
	for _, suffix := range []string{suffixStatus, suffixEnvelope, suffixProgress} {
		r.delete(r.events, []byte(serial+suffix))
	}
}

func (r *route) event(rec record, withBody bool) *event.Event {
	e := &event.Event{ID: event.JoinID(r.name, rec.serial), Status: rec.Status}
	var err error
	if e.Envelope, err = event.DecodeEnvelope(string(get(r.events, []byte(rec.serial+suffixEnvelope)))); err == nil {
		err = json.Unmarshal(get(r.events, []byte(rec.serial+suffixProgress)), &e.Progress)
	}
	if err != nil {
		r.check(fmt.Errorf("event %s: %w", e.ID, err))
	}
	if withBody {
		e.Body = bytes.Clone(get(r.bodies, []byte(rec.serial)))
	}
	return e
}

func (line timeline) key(at time.Time, name string) []byte {
	return append(append([]byte(line), stamp(at)...), name...)
}

// ready returns up to limit names whose time in the timeline is not after by.
func (r *route) ready(line timeline, by time.Time, limit int) []string {
	var names []string
	for key := range ascend(r.index, string(line)) {
		if len(names) >= limit || unstamp(key).After(by) {
			break
		}
		names = append(names, string(key[stampLen:]))
	}
	return names
}

func (r *route) earliest(line timeline) (at time.Time, name string, ok bool) {
	for key := range ascend(r.index, string(line)) {
		return unstamp(key), string(key[stampLen:]), true
	}
	return time.Time{}, "", false
}
