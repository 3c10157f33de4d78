package delivery

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
)

// recentKeys guesses whether this process has met a key before. A wrong guess costs only time.
type recentKeys [1 << 18]atomic.Uint32

// note reports whether the key was there already.
func (keys *recentKeys) note(key idempotency.Digest) bool {
	tag := binary.BigEndian.Uint32(key[4:]) | 1
	return keys[binary.BigEndian.Uint32(key[:])%uint32(len(keys))].Swap(tag) == tag
}

// lookupPatience leaves the admission that may follow its store.Timeout, within a sender's three seconds.
const lookupPatience = 250 * time.Millisecond

// answerDelivered answers a likely copy with one read, if the store says that its event is delivered.
func (rc *Receiver) answerDelivered(r *route.Route, a *Arrival) (Answer, bool) {
	// A branch may still lack its copy.
	if a.Key == "" || len(a.Copies) > 0 || !rc.recent.note(a.Slot) {
		return Answer{}, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupPatience)
	defer cancel()
	holder, _ := rc.Pool.Client.Holder(ctx, r.Name, a.Slot) // the admission meets a failure again
	arrived := event.Event{Envelope: event.Envelope{Fingerprint: a.Fingerprint, Content: a.Content, Sender: a.Sender}}
	if holder == nil || !holder.Delivered || holder.Damaged || !holder.HasBodyOf(&arrived) {
		return Answer{}, false
	}
	rc.Traffic.CountRequest(r.Name)
	rc.Traffic.CountTotals(r.Name, report.Counts{Duplicates: 1})
	return duplicate(r, &arrived, holder), true
}
