package filestore

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Lease implements store.Store.
func (s *Store) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	cutoff := s.grace.Cutoff(w.Route, l.Lease)
	b, err := update(ctx, s, func(t *txn) (*batcher, error) {
		b := &batcher{pace: pace{t.route(w.Route), l}, want: w}
		b.gather(cutoff)
		return b, nil
	})
	s.grace.Observe(w.Route, err)
	if err != nil {
		return store.Batch{}, err
	}
	s.grace.Reached(w.Route, l.Lease, b.txn.now)
	return b.batch, nil
}

// Renew implements store.Store.
func (s *Store) Renew(ctx context.Context, l store.Limits, id event.ID, token string) error {
	_, err := update(ctx, s, func(t *txn) (record, error) {
		r := t.route(id.Route())
		rec, ok := r.load(id.Serial())
		switch {
		case !ok:
			return rec, store.ErrNotFound
		case rec.Token != token || rec.State == event.Pending || rec.State == event.Held:
			return rec, store.ErrStale
		}
		r.reschedule(rec, t.now.Add(l.Lease))
		return rec, nil
	})
	s.grace.Observe(id.Route(), err)
	return err
}

// batcher gathers the work for one Lease.
type batcher struct {
	pace
	want  store.Want
	batch store.Batch
	// taskBytes is the size of the events taken for the present kind of task, and inlineBytes of all that were read.
	taskBytes, inlineBytes int64
}

func (b *batcher) gather(cutoff time.Time) {
	if b.repeat() {
		return
	}
	attempts, g := b.want.Jobs[event.AttemptTask], groups{b.route, b.limits}
	moreDead, moreBatches := g.releaseDead(), g.retime()
	b.batch.Next = event.Never
	b.take(b.timeline(leasesLine).ready(cutoff, attempts))
	if attempts > 0 {
		b.batch.Next = newPicker(b).startAll(attempts - len(b.batch.Jobs))
	}
	if b.meta.States[event.Triaging]+b.meta.States[event.Dead] > 0 {
		for task := event.TriageTask; task < event.Tasks; task++ {
			b.gatherTask(b.timeline(taskLines[task]), b.want.Jobs[task])
		}
	}
	moreKeys, moreReplies, moreHistory := b.keys.sweep(), b.keys.trimReplies(b.limits.ReplyBytes), history{b.route, b.limits}.expire()
	if moreKeys || moreReplies || moreHistory || moreDead || moreBatches {
		b.batch.Next = 0
	}
}

func (b *batcher) gatherTask(schedule timeline, wanted int) {
	before := len(b.batch.Jobs)
	b.taskBytes = 0
	b.take(schedule.ready(b.txn.now, wanted))
	if first, ok := schedule.earliest(); ok && len(b.batch.Jobs)-before < wanted {
		b.batch.Next = min(b.batch.Next, max(0, first.at.Sub(b.txn.now)))
	}
}

// repeat hands out again the attempts of a call that gave up while its commit ran.
func (b *batcher) repeat() bool {
	if !b.want.Repeated {
		return false
	}
	for _, rec := range b.leased() {
		if rec.Token == b.want.Token {
			b.reschedule(rec, b.txn.now.Add(b.limits.Lease))
			b.handOut(rec)
		}
	}
	return len(b.batch.Jobs) > 0
}

func (b *batcher) take(entries []timedName) {
	for _, entry := range entries {
		rec, ok := b.loadListed(entry.name)
		if !ok || b.full() {
			return
		}
		b.grant(rec)
	}
}

func (b *batcher) full() bool { return b.taskBytes >= store.MaxBatchBytes }

func (b *batcher) grant(rec record) {
	b.leave(rec)
	rec.Token, rec.at, rec.expired = b.want.Token, b.txn.now.Add(b.limits.Lease), rec.State == event.Delivering
	if rec.State == event.Pending {
		b.start(&rec)
	}
	b.enter(rec)
	b.handOut(rec)
}

func (b *batcher) handOut(rec record) {
	probe := rec.State == event.Delivering && (b.meta.Probe == rec.serial || b.lane(rec.path).Probe == rec.serial)
	job := store.Job{Task: rec.task, Expired: rec.expired, Probe: probe, Unread: b.inlineBytes+rec.Size > store.MaxInlineBytes}
	if job.Unread {
		job.Event = &event.Event{ID: event.JoinID(b.name, rec.serial), Status: rec.Status}
	} else {
		job.Event = b.event(rec, true)
		b.inlineBytes += rec.Size
	}
	b.taskBytes += rec.Size
	b.batch.Jobs = append(b.batch.Jobs, job)
}
