package storetest

import (
	"net/http"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

func (f *fixture) get(id event.ID) *event.Event {
	e, err := f.store.Get(f.Context(), id)
	f.NoError(err)
	return e
}

func bigReply(status int) *event.Reply {
	return &event.Reply{Status: status, Header: http.Header{}, Body: make([]byte, 10_000)}
}

var copyCases = map[string]func(*fixture){
	"a-copy-that-ran-supersedes-the-failed-events-under-its-key": func(f *fixture) {
		dead, other := f.kill(f.started("k"), retrypolicy.CauseRejected, event.ReleaseKey), f.kill(f.started("other"), retrypolicy.CauseRejected, event.ReleaseKey)
		triaging := f.started("k")
		f.move(triaging, event.Triaging, store.Change{Key: event.ReleaseKey})
		conflict, otherBody := f.event("k"), f.event("k")
		otherBody.Fingerprint = idempotency.Sum("another body")
		for _, e := range []*event.Event{conflict, otherBody} {
			*e = *event.AsConflict(*e, dead.ID).Event
			f.admit(e, false)
		}

		f.move(f.started("k"), event.Discarded, store.Change{Key: event.ReleaseKey})
		f.False(f.get(dead.ID).Superseded, "that copy never ran")
		f.move(f.started("k"), event.Delivered, store.Change{})
		f.move(triaging, event.Dead, store.Change{Delay: event.Never})
		for e, want := range map[*event.Event]bool{dead: true, triaging: true, conflict: true, other: false, otherBody: false} {
			f.Equal(want, f.get(e.ID).Superseded, e.Key)
		}

		ran := f.started("other")
		ran.Progress.PossibleRuns = 1
		f.move(ran, event.Discarded, store.Change{})
		f.True(f.get(other.ID).Superseded)
	},

	"a-replayed-conflict-is-no-copy-of-the-holder-of-its-key": func(f *fixture) {
		holder, conflict := f.kill(f.started("k"), retrypolicy.CauseExhausted, event.KeepKey), f.event("k")
		conflict.Fingerprint = idempotency.Sum("another body")
		conflict = event.AsConflict(*conflict, holder.ID).Event
		f.admit(conflict, false)
		f.move(conflict, event.Delivered, store.Change{})
		f.False(f.get(holder.ID).Superseded)
	},

	"a-replayed-conflict-supersedes-those-that-released-its-key": func(f *fixture) {
		released := f.kill(f.started("k"), retrypolicy.CauseRejected, event.ReleaseKey)
		conflict := event.AsConflict(*f.event("k"), f.queued("k").ID).Event
		f.admit(conflict, false)
		f.move(conflict, event.Delivered, store.Change{})
		f.True(f.get(released.ID).Superseded)
	},

	"a-moved-event-stays-superseded": func(f *fixture) {
		e := f.event("k")
		e.Superseded = true
		f.admit(event.Park(*e).Event, false)
		f.True(f.get(e.ID).Superseded)
	},

	"the-oldest-replies-go-and-their-keys-stay": func(f *fixture) {
		f.limits.ReplyBytes = 25_000
		f.move(f.started("small"), event.Delivered, store.Change{Reply: &event.Reply{Status: 200}})
		f.move(f.started("rejected"), event.Discarded, store.Change{Reply: bigReply(402)})
		for _, key := range []string{"a", "b", "c"} {
			f.move(f.started(key), event.Delivered, store.Change{Reply: bigReply(200)})
		}
		f.InDelta(20_000, f.stats().ReplyBytes, 200)
		f.NotNil(f.holder("small").Reply)
		f.Equal(&event.Reply{Status: 402, Header: http.Header{}, Body: []byte{}}, f.holder("rejected").Reply, "its copies must not be acknowledged")
		f.True(f.holder("a").Delivered)
		f.Nil(f.holder("a").Reply)
		f.Equal(bigReply(200), f.holder("b").Reply)

		f.limits.ReplyBytes = 15_000
		f.lease()
		f.Nil(f.holder("b").Reply, "a lowered limit applies with no new event")
		f.advance(2 * time.Hour)
		f.lease()
		f.Zero(f.stats().ReplyBytes, "a reply ends with its window")
	},

	"a-running-event-keeps-its-key-and-its-reply-past-the-window": func(f *fixture) {
		e, reply := f.started("k"), bigReply(200)
		f.move(e, event.Running, store.Change{Delay: event.Never, Key: event.ClaimKey, Reply: reply})
		f.move(e, event.Pending, store.Change{Delay: event.Never})
		f.advance(2 * time.Hour)
		f.True(f.holder("k").Accepted())
		f.Equal(reply.Body, f.holder("k").Reply.Body)
		f.move(e, event.Delivered, store.Change{Reply: reply})
		f.InDelta(len(reply.Body), f.stats().ReplyBytes, 200)
	},

	"a-key-without-its-reply-still-expires": func(f *fixture) {
		f.limits.ReplyBytes = 1
		f.move(f.started("k"), event.Delivered, store.Change{Reply: bigReply(200), Window: 50 * time.Millisecond})
		f.advance(time.Second)
		f.Eventually(func() bool { return f.holder("k") == nil }, 30*time.Second, 5*time.Millisecond)
	},

	"dropping-an-old-reply-leaves-a-replayed-event-its-key": func(f *fixture) {
		e := f.started("k")
		f.move(e, event.Delivered, store.Change{Reply: bigReply(200)})
		f.move(e, event.Pending, store.Change{Key: event.ClaimKey, Delay: time.Hour})
		f.limits.ReplyBytes = 1
		f.lease()
		f.False(f.holder("k").Delivered)
		f.Zero(f.stats().ReplyBytes)
	},
}
