package filestore

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// route is one route's events within a transaction.
type route struct {
	txn  *txn
	name string
	tables
	keys keys
	meta meta
	// opened has the lanes that this transaction has read.
	opened map[idempotency.Digest]*lane
}

// route opens a route's tables. In a write it creates the route.
func (t *txn) route(name string) *route {
	if r := t.routes[name]; r != nil {
		return r
	}
	r := &route{txn: t, name: name, tables: tablesOf(name)}
	r.keys = keys{
		txn: t, table: tableOf(name, keysTable), traces: r.traces(), replyBytes: &r.meta.ReplyBytes,
		expiry: r.timeline(expiryLine), replies: r.timeline(repliesLine), aging: r.timeline(agingLine),
	}
	t.routes[name] = r
	r.meta = t.readMeta(name)
	return r
}

func (r *route) timeline(line table) timeline { return timeline{r.txn, r.index + line} }
func (r *route) due() timeline                { return r.timeline(taskLines[event.AttemptTask]) }

// load returns an event's record, or false if there is no such event.
func (r *route) load(serial string) (record, bool) {
	stored, whole := r.txn.lookUp(r.events, serial+suffixStatus)
	if stored == nil {
		return record{}, false
	}
	if rec, readable := decodeRecord(serial, stored); whole && readable {
		return rec, true
	}
	return r.rebuild(serial), true
}

// loadListed is load for an event that an index has.
func (r *route) loadListed(serial string) (record, bool) {
	rec, ok := r.load(serial)
	if !ok {
		r.txn.check(errDamagedIndex)
	}
	return rec, ok
}

// rebuild makes a record from the indexes, for an event whose own is damaged. It has no KeyHash, by which event.Decode knows it.
func (r *route) rebuild(serial string) record {
	rec := record{serial: serial}
	i := slices.IndexFunc(event.States, func(state event.State) bool { return r.txn.get(r.inState(state), serial) != nil })
	if i < 0 {
		r.txn.check(errDamagedIndex)
		return rec
	}
	rec.Status, rec.busy = event.RebuiltStatus(event.States[i]), r.txn.get(r.busy(), serial) != nil
	for _, cause := range event.Causes {
		if r.txn.get(r.byCause(cause), serial) != nil {
			rec.Cause = cause
		}
	}
	e := r.event(rec, true)
	rec.Size, rec.path = e.RequestSize(), e.Path
	groups{route: r}.recall(&rec)
	places := []record{rec, rec, rec}
	if rec.State.Failed() {
		places[0].task, places[1].task, places[2].task = event.TriageTask, event.AlertTask, event.OnFailureTask
	} else {
		places[1].Waits, places = event.Parked, places[:2]
	}
	for _, rec := range places {
		for at, name := range r.timeline(rec.line()).all {
			if name == serial {
				rec.at = at
				return rec
			}
		}
	}
	if rec.State == event.Pending && rec.Place != 0 {
		rec.Waits = event.Behind
	}
	return rec
}

// save stores a record whose place in the indexes has not changed.
func (r *route) save(rec record) { r.txn.put(r.events, rec.serial+suffixStatus, rec.encode()) }

// enter stores a record, with its index entries and counts.
func (r *route) enter(rec record) {
	r.save(rec)
	r.account(rec, 1, r.addEntry)
}

// leave undoes the index entries and counts of enter.
func (r *route) leave(rec record) { r.account(rec, -1, r.txn.delete) }

func (r *route) addEntry(index table, key string) { r.txn.add(index, key, present) }

func (r *route) account(rec record, sign int64, index func(table, string)) {
	m := &r.meta
	m.States[rec.State] += sign
	index(r.inState(rec.State), rec.serial)
	if !rec.at.IsZero() {
		index(r.index+rec.line(), timed(rec.at, rec.serial))
	}
	if rec.State.Finished() {
		m.HistoryBytes += sign * rec.Size
		return
	}
	m.Bytes += sign * rec.Size
	groups{route: r}.account(rec, sign, index)
	if rec.State == event.Delivering || rec.busy || rec.Waits == event.Parked {
		r.lane(rec.path).account(rec, sign, r.txn.now)
	}
	if rec.State.Failed() {
		index(r.failedUnder(rec.KeyHash), rec.serial)
	}
	if rec.busy {
		m.Busy += sign
		index(r.busy(), rec.serial)
	}
	if rec.State == event.Dead {
		m.Causes[rec.Cause] += sign
		index(r.byCause(rec.Cause), rec.serial)
	}
	if rec.Unrouted {
		m.Unrouted += sign
		m.UnroutedBytes += sign * rec.Size
	}
}

// parts is the stored form of an event, less its status.
type parts struct {
	envelope, progress, body []byte
	keyTag                   string
}

// insert stores a new event.
func (r *route) insert(rec record, p parts) {
	r.txn.add(r.events, rec.serial+suffixStatus, rec.encode())
	r.txn.add(r.events, rec.serial+suffixEnvelope, p.envelope)
	r.txn.add(r.events, rec.serial+suffixProgress, p.progress)
	r.txn.add(r.bodies, rec.serial, p.body)
	r.addEntry(r.byKey(p.keyTag), rec.serial)
	r.account(rec, 1, r.addEntry)
}

// erase deletes an event that has left its indexes.
func (r *route) erase(serial string) {
	// With a damaged envelope the entry for searches stays behind, and leads nowhere.
	r.txn.delete(r.byKey(store.KeyTag(event.KeyIn(r.wholePart(serial+suffixEnvelope)))), serial)
	r.txn.delete(r.bodies, serial)
	for _, suffix := range []string{suffixStatus, suffixEnvelope, suffixProgress} {
		r.txn.delete(r.events, serial+suffix)
	}
}

// wholePart returns "" for a part that is damaged, which no decoder takes.
func (r *route) wholePart(key string) string {
	if stored, whole := r.txn.lookUp(r.events, key); whole {
		return string(stored)
	}
	return ""
}

func (r *route) event(rec record, withBody bool) *event.Event {
	e := event.Decode(event.JoinID(r.name, rec.serial), rec.Status, r.wholePart(rec.serial+suffixEnvelope), r.wholePart(rec.serial+suffixProgress))
	if withBody {
		// A damaged body is returned too, for a person to look at.
		body, whole := r.txn.lookUp(r.bodies, rec.serial)
		e.Body = bytes.Clone(body)
		if body == nil || !whole {
			e.Damage |= event.DamagedBody
		}
	}
	return e
}

func (r *route) reschedule(rec record, at time.Time) {
	r.leave(rec)
	rec.at = at
	r.enter(rec)
}

// leased returns the records of the attempts in flight.
func (r *route) leased() (records []record) {
	for _, lease := range r.timeline(leasesLine).ready(time.UnixMicro(math.MaxInt64), math.MaxInt) {
		if rec, ok := r.loadListed(lease.name); ok {
			records = append(records, rec)
		}
	}
	return records
}

func (r *route) expireLeases() {
	for _, rec := range r.leased() {
		r.reschedule(rec, time.Unix(0, 0))
	}
}
