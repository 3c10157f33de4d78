package filestore

import (
	"encoding/binary"
	"time"
)

// timeline is an index whose keys are a time and a name.
type timeline struct {
	txn   *txn
	table table
}

func (l timeline) remove(at time.Time, name string) { l.txn.delete(l.table, timed(at, name)) }

// all yields the entries, earliest first. Nothing may be changed meanwhile.
func (l timeline) all(yield func(at time.Time, name string) bool) {
	for key := range l.txn.ascend(l.table, "") {
		// A damaged key could hand out an event twice, so it is checked against its value's checksum.
		if l.txn.get(l.table, key) == nil {
			l.txn.check(errDamagedIndex)
		}
		if l.txn.err != nil || !yield(unstamp(key), key[stampLen:]) {
			return
		}
	}
}

const errDamagedIndex = damaged("an index is unreadable")

// timedName is an entry of a timeline.
type timedName struct {
	at   time.Time
	name string
}

// ready returns up to limit entries whose time is not after by.
func (l timeline) ready(by time.Time, limit int) (entries []timedName) {
	if limit <= 0 {
		return nil
	}
	for at, name := range l.all {
		if len(entries) >= limit || at.After(by) {
			break
		}
		entries = append(entries, timedName{at, name})
	}
	return entries
}

func (l timeline) earliest() (_ timedName, ok bool) {
	for at, name := range l.all {
		return timedName{at, name}, true
	}
	return timedName{}, false
}

// countAfter counts the entries whose time is after the given one, up to limit.
func (l timeline) countAfter(at time.Time, limit int64) (count int64) {
	for range l.txn.ascend(l.table, string(stamp(at.Add(time.Microsecond)))) {
		count++
		if count == limit {
			break
		}
	}
	return count
}

func timed(at time.Time, name string) string { return string(stamp(at)) + name }

// stamp is a time in a form that sorts.
func stamp(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(t.UnixMicro())) }

const stampLen = 8

func unstamp[Text string | []byte](text Text) time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64([]byte(text[:stampLen]))))
}
