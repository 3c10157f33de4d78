package filestore

import (
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// history drops a route's finished events, by their number, their size and their age.
type history struct {
	*route
	limits store.Limits
}

func (h history) trim(most int) {
	m := &h.meta
	for range most {
		if m.HistoryBytes <= h.limits.HistoryBytes && m.States[event.Delivered]+m.States[event.Discarded] <= h.limits.History {
			return
		}
		oldest, _ := h.timeline(historyLine).earliest()
		if _, ok := h.drop(oldest.name); !ok {
			return
		}
	}
}

func (h history) drop(serial string) (record, bool) {
	victim, ok := h.load(serial)
	if ok {
		h.leave(victim)
		h.erase(serial)
	}
	return victim, ok
}

// expire drops the events and the replies that are past HistoryAge, and reports whether more may be left.
func (h history) expire() bool {
	var old []timedName
	if h.limits.HistoryAge > 0 {
		old = h.timeline(historyLine).ready(h.txn.now.Add(-h.limits.HistoryAge), store.MaxTrim)
	}
	for _, entry := range old {
		if victim, ok := h.drop(entry.name); ok {
			h.keys.dropReply(victim.KeyHash, victim.serial)
		}
	}
	aged := h.keys.aging.ready(h.txn.now, store.MaxTrim)
	for _, entry := range aged {
		hash := idempotency.Digest([]byte(entry.name[stampLen:]))
		// With another expiry, it has finished again since.
		if key := h.keys.find(hash); key.expires.Equal(unstamp(entry.name)) {
			h.keys.dropReply(hash, key.serial())
		}
		h.keys.aging.remove(entry.at, entry.name)
	}
	return max(len(old), len(aged)) == store.MaxTrim
}

// age has a key lose its reply once its event has been finished for so long, unless that is 0.
func (k keys) age(t store.Trace, expires time.Time, age time.Duration) {
	if at := t.Ended.Add(age); age > 0 && at.Before(expires) {
		k.txn.put(k.aging.table, timed(at, timed(expires, string(t.KeyHash[:]))), present)
	}
}

// dropReply leaves the key of an event that is not finished as it is.
func (k keys) dropReply(hash idempotency.Digest, serial string) {
	key := k.find(hash)
	if holder := event.DecodeHolder(key.holder); holder.Serial == serial && holder.Reply != nil && !key.expires.IsZero() {
		k.uncountReply(timedName{key.expires, string(hash[:])})
		k.txn.put(k.table, string(hash[:]), append(stamp(key.expires), holder.WithoutReply().Encode()...))
	}
}
