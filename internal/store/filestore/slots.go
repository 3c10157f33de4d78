package filestore

import (
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// A slot's value is the time it expires, or the zero time, and then its holder.

// holder returns the slot's encoded holder, or "" if the slot is free.
func (r *route) holder(slot idempotency.Digest) string {
	stored := r.get(r.slots, string(slot[:]))
	if len(stored) <= stampLen {
		return ""
	}
	if expires := unstamp(stored); !expires.IsZero() && !expires.After(r.now) {
		return ""
	}
	return string(stored[stampLen:])
}

// heldBy returns the serial of the slot's holder, or "".
func (r *route) heldBy(slot idempotency.Digest) string {
	holder := r.holder(slot)
	return holder[:min(len(holder), event.SerialLen)]
}

func (r *route) hold(slot idempotency.Digest, holder []byte, expires time.Time) {
	r.dropExpiry(slot)
	r.put(r.slots, string(slot[:]), append(stamp(expires), holder...))
	if !expires.IsZero() {
		r.put(r.timeline(expiry), timed(expires, string(slot[:])), present)
	}
}

func (r *route) release(slot idempotency.Digest) {
	r.dropExpiry(slot)
	r.delete(r.slots, string(slot[:]))
}

func (r *route) dropExpiry(slot idempotency.Digest) {
	if stored := r.get(r.slots, string(slot[:])); len(stored) >= stampLen && !unstamp(stored).IsZero() {
		r.delete(r.timeline(expiry), timed(unstamp(stored), string(slot[:])))
	}
}

// maxSweep keeps one sweep from holding up the writes that share its commit.
const maxSweep = 500

// sweep frees the pages of expired slots, and reports whether more may be left.
func (r *route) sweep() bool {
	expired := r.ready(expiry, r.now, maxSweep)
	for _, slot := range expired {
		r.release(idempotency.Digest([]byte(slot)))
	}
	return len(expired) == maxSweep
}

// replayedAt reports whether a side slot's conflict has been replayed.
func (r *route) replayedAt(side idempotency.Digest) bool {
	holder, err := event.DecodeHolder(r.holder(side))
	if err != nil {
		return false
	}
	rec, stored := r.load(holder.Serial)
	return holder.Delivered || stored && rec.Cause != event.CauseConflict
}
