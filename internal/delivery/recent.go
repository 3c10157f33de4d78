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

// AnswerDelivered answers a likely copy with one read, if the store says that its event is delivered.
// Otherwise it reports false, and the arrival is for Accept. It looks at the identity and the sender alone.
func (rc *Receiver) AnswerDelivered(r *route.Route, id idempotency.Identity, sender idempotency.Digest) (Answer, bool) {
	if id.Key == "" || !rc.recent.note(id.Slot) {
		return Answer{}, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupPatience)
	defer cancel()
	holder, _ := rc.Pool.Client.Holder(ctx, r.Name, id.Slot) // Accept meets a failure again
	arrived := event.Event{Envelope: event.Envelope{Fingerprint: id.Fingerprint, Content: id.Content, Sender: sender}}
	if holder == nil || !holder.Delivered || holder.Damaged || !holder.HasBodyOf(&arrived) {
		return Answer{}, false
	}
	rc.Traffic.CountRequest(r.Name)
	rc.Traffic.CountTotals(r.Name, report.Counts{Duplicates: 1})
	return duplicate(r, &arrived, holder), true
}
