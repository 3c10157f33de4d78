package storetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

func deliverWith(f *fixture, key, reply string) *event.Event {
	e := f.started(key)
	f.move(e, event.Delivered, store.Change{Reply: &event.Reply{Status: 200, Body: []byte(reply)}})
	return e
}

func recall(f *fixture, q store.TraceQuery) []*event.Event {
	q.Route = f.route
	found, err := store.Recall(f.Context(), f.store, q)
	f.NoError(err)
	return found
}

var archiveCases = map[string]func(*fixture){
	"a-key-leads-to-its-event-past-the-history": func(f *fixture) {
		f.limits.History = 0
		long := strings.Repeat("k", 100)
		for _, key := range []string{"short", "0f8fad5b-d9cb-469f-a165-70867728950e", long + "1", long + "2", "\x01odd"} {
			e := deliverWith(f, key, "")
			for _, q := range []store.TraceQuery{{Label: store.LabelOf(key)}, {Serial: e.ID.Serial()}} {
				found := recall(f, q)
				f.Len(found, 1)
				f.Equal([]any{e.ID, event.Delivered, f.now().Truncate(time.Second)}, []any{found[0].ID, found[0].State, found[0].Ended})
				f.True(strings.HasSuffix(found[0].Key, key[len(key)-4:]), found[0].Key)
			}
		}
		f.Len(recall(f, store.TraceQuery{}), 5)
		f.Empty(recall(f, store.TraceQuery{Label: "other"}))
	},

	"history-age-takes-bodies-and-replies-and-leaves-keys": func(f *fixture) {
		f.limits.History, f.limits.HistoryAge = 1, time.Minute
		deliverWith(f, "trimmed", "small")
		deliverWith(f, "kept", strings.Repeat("large", 1000))
		f.kill(f.started("dead"), retrypolicy.CauseExhausted, event.KeepKey)
		f.advance(59 * time.Second)
		f.lease()
		f.Equal([]string{"dead", "kept"}, f.keys(store.Query{AnyOf: event.States}))
		f.NotNil(f.holder("trimmed").Reply)
		f.advance(2 * time.Second)
		f.lease()
		f.Equal([]string{"dead"}, f.keys(store.Query{AnyOf: event.States}))
		for _, key := range []string{"trimmed", "kept"} {
			f.True(f.holder(key).Delivered)
			f.Nil(f.holder(key).Reply)
		}
		f.Zero(f.stats().ReplyBytes)
	},

	"an-erasure-frees-its-bytes-and-keeps-its-key": func(f *fixture) {
		for _, e := range []*event.Event{deliverWith(f, "delivered", "reply"), f.queued("pending")} {
			_, err := f.store.Apply(f.Context(), f.limits, store.NewChange(event.Decide(*e, event.Decision{Action: event.Erase}), time.Hour))
			f.NoError(err)
			f.NoError(f.store.DropReply(f.Context(), e.ID, e.KeyHash))
			erased, err := f.store.Get(f.Context(), e.ID)
			f.NoError(err)
			f.True(erased.State.Finished())
			f.Zero(erased.Damage)
			f.Empty(erased.Body)
			f.Empty(erased.Request.Header)
			holder := f.admit(f.event(e.Key), false).Holder
			f.Equal([]any{e.ID.Serial(), e.Key == "delivered", true}, []any{holder.Serial, holder.Delivered, holder.Reply == nil})
		}
		f.Zero(f.stats().Bytes)
		f.Empty(f.lease().Jobs)
	},

	"a-list-of-several-states-carries-the-bodies-that-fit": func(f *fixture) {
		f.limits.MaxBytes = 1 << 30
		deliverWith(f, "delivered", "")
		oldest := f.queued("pending")
		large := f.event("large")
		large.Size = store.MaxInlineBytes + 1
		f.admit(large, false)
		f.Equal([]string{"large", "pending", "delivered"}, f.keys(store.Query{AnyOf: []event.State{event.Delivered, event.Pending}}))
		events, err := f.store.List(f.Context(), store.Query{Route: f.route, AnyOf: event.States, Bodies: true, Limit: 2})
		f.NoError(err)
		f.Len(events, 2)
		f.Nil(events[0].Body)
		f.Equal(oldest.Body, events[1].Body)
		f.Equal(oldest.ID.Serial(), f.stats().Oldest)
	},

	"keys-are-read-in-pages-and-restored-beside-others": func(f *fixture) {
		saved := make([]store.Entry, 600)
		for i := range saved {
			saved[i] = store.Entry{Key: idempotency.Sum(fmt.Sprint(i)), Value: string(f.event("").Holder(nil).Encode()), TTL: time.Hour}
		}
		first := f.queued("0")
		f.NoError(f.store.RestoreEntries(f.Context(), f.route, saved))
		f.Equal(first.ID.Serial(), f.holder("0").Serial)
		expires := map[idempotency.Digest]bool{}
		f.NoError(store.EachEntry(f.Context(), f.store, f.route, func(page []store.Entry) error {
			for _, entry := range page {
				expires[entry.Key] = entry.TTL > 0
			}
			return nil
		}))
		f.Len(expires, len(saved))
		f.False(expires[saved[0].Key])
		f.True(expires[saved[1].Key])
	},

	"a-decision-is-replaced-by-its-serial": func(f *fixture) {
		review := event.Review{Serial: f.event("").ID.Serial()}
		for _, review.Note = range []string{"first", "second"} {
			f.NoError(f.store.PutReviews(f.Context(), f.route, []event.Review{review}))
		}
		stored, err := f.store.Reviews(f.Context(), store.Query{Route: f.route, Limit: 5})
		f.NoError(err)
		f.Equal([]event.Review{review}, stored)
	},
}
