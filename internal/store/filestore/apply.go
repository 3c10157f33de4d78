package filestore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	c.Event = new(*c.Event) // the commit may outlive this call
	encoded, err := c.Encode()
	if err != nil {
		return store.Applied{}, err
	}
	var conflictKey idempotency.Digest
	if c.Supersedes() {
		conflictKey = c.Event.ConflictHash()
	}
	return update(ctx, s, func(t *txn) (store.Applied, error) {
		return applier{route: t.route(c.Event.ID.Route()), limits: l, change: c, encoded: encoded, conflictKey: conflictKey}.apply()
	})
}

// applier makes one change.
type applier struct {
	*route
	limits  store.Limits
	change  store.Change
	encoded store.Encoded
	// conflictKey is set if the change supersedes dead letters.
	conflictKey idempotency.Digest
}

func (a applier) apply() (store.Applied, error) {
	c, e := a.change, a.change.Event
	old, ok := a.load(e.ID.Serial())
	key := a.keys.find(e.KeyHash)
	heldBy := key.serial()
	if heldBy != "" && heldBy != old.serial && !c.Released && event.DecodeHolder(key.holder).Damaged {
		heldBy = old.serial
	}
	switch {
	case !ok:
		return store.Applied{}, store.ErrNotFound
	case old.Token == e.Token:
		return store.Applied{Scheduled: true}, nil
	case old.Token != c.Expect:
		return store.Applied{}, store.ErrStale
	case c.Key == event.ClaimKey && heldBy != "" && heldBy != old.serial:
		return store.Applied{}, store.ErrKeyTaken
	}

	a.leave(old)
	a.observe(old.serial)
	if c.NewRequest {
		old.Size = e.Size
		a.txn.put(a.events, old.serial+suffixEnvelope, e.Envelope.Encode())
		a.txn.put(a.bodies, old.serial, e.Body)
	}
	forget := c.Forget && !old.copied
	a.changeKey(old, heldBy, forget)
	if a.encoded.Review != nil {
		a.keepReview(a.encoded.Review)
	}
	if e.State == event.Delivered || e.State == event.Running {
		a.rememberPath(string(e.Path[:]))
	}
	if forget || e.State.Finished() && (a.limits.History == 0 || old.Size > a.limits.HistoryBytes) {
		a.erase(old.serial)
	} else {
		a.txn.put(a.events, old.serial+suffixProgress, a.encoded.Progress)
		a.enter(a.successor(old))
	}
	g, ended := groups{a.route, a.limits}, 1
	if old.Grouped() {
		g.advance(old.Group)
	}
	if c.MayEndBatch() {
		ended += g.endMembers(c)
	}
	if e.State.Finished() {
		a.supersede()
		history{a.route, a.limits}.trim(ended * store.MaxTrim)
		a.keys.trimReplies(a.limits.ReplyBytes)
	}
	return store.Applied{Forgotten: forget, Scheduled: a.meta.States[event.Pending] > 0}, nil
}

func (a applier) successor(old record) record {
	rec := record{Status: a.change.Event.Status, serial: old.serial, task: a.change.Event.Task(), copied: old.copied, busy: a.change.Event.Busy()}
	rec.Size, rec.Superseded, rec.Due = old.Size, old.Superseded, time.Time{}
	rec.path, rec.Group, rec.Place, rec.Waits, rec.tally = a.change.Event.Path, old.Group, old.Place, event.NoObstacle, old.tally
	switch {
	case rec.State == event.Gathered:
		rec.batch = cmp.Or(old.batch, a.change.Batch())
	case rec.State.Finished():
		rec.at = a.txn.now
	case a.change.Delay != event.Never:
		rec.at = a.txn.now.Add(a.change.Delay)
		rec.Due = rec.at
	}
	if !rec.Grouped() || !a.limits.StaysInLine(a.change.Event, old.Place != 0) {
		rec.Place = 0
		return rec
	}
	if rec.Place == 0 {
		groups{a.route, a.limits}.join(&rec)
	}
	if rec.State == event.Pending {
		standBack(&rec)
	}
	return rec
}

func (a applier) changeKey(old record, heldBy string, forget bool) {
	e, action := a.change.Event, a.change.Key
	next := storedKey{expires: a.txn.now.Add(a.change.Window), holder: string(a.encoded.Holder)}
	switch {
	case forget || action == event.ReleaseKey:
		if heldBy == old.serial {
			a.keys.release(e.KeyHash)
		}
	case action == event.ClaimKey:
		a.keys.hold(e.KeyHash, next.holder, time.Time{})
		if former := a.keys.find(old.KeyHash); old.KeyHash != e.KeyHash && former.serial() == old.serial {
			a.keys.hold(old.KeyHash, former.holder, next.expires)
		}
	case action == event.KeepKey && e.State.Finished() && (heldBy == old.serial || heldBy == "" && e.State == event.Delivered):
		a.keys.hold(e.KeyHash, next.holder, next.expires)
		a.keys.countReply(string(e.KeyHash[:]), next)
		trace := store.TraceOf(e)
		trace.Ended = a.txn.now
		if a.keys.trace(trace, next.expires); a.change.Reply != nil {
			a.keys.age(trace, next.expires, a.limits.HistoryAge)
		}
	}
}

func (a applier) supersede() {
	if !a.change.Supersedes() || a.meta.States[event.Dead]+a.meta.States[event.Triaging] == 0 {
		return
	}
	e := a.change.Event
	a.supersedeUnder(e.KeyHash, "")
	a.supersedeUnder(a.conflictKey, "")
	if contested, ok := e.Contested(); ok {
		a.supersedeUnder(contested, a.keys.find(contested).serial())
	}
}

// supersedeUnder marks the failed events under a key, and takes them out of the index so that it is done once.
func (r *route) supersedeUnder(key idempotency.Digest, except string) {
	for _, serial := range slices.Collect(r.txn.ascend(r.failedUnder(key), "")) {
		if serial == except {
			continue
		}
		if rec, ok := r.load(serial); ok && rec.State.Failed() {
			rec.Superseded = true
			r.save(rec)
		}
		r.txn.delete(r.failedUnder(key), serial)
	}
}

func (r *route) rememberPath(path string) {
	if r.txn.get(r.paths(), path) == nil {
		r.makeRoom(r.paths(), &r.meta.Paths, store.MaxKnownPaths)
		r.txn.put(r.paths(), path, present)
	}
}

func (r *route) keepReview(review []byte) {
	serial := string(review[:event.SerialLen])
	if known, _ := r.txn.lookUp(r.reviews, serial); known == nil {
		r.makeRoom(r.reviews, &r.meta.Reviews, store.MaxReviews)
	}
	r.txn.put(r.reviews, serial, review)
}

// makeRoom counts one more key in the table, or at the limit deletes the first.
func (r *route) makeRoom(in table, count *int, limit int) {
	if *count < limit {
		*count++
		return
	}
	if first, ok := r.txn.first(in); ok {
		r.txn.delete(in, first)
	}
}
