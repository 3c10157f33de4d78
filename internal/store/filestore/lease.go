package filestore

import (
	"context"
	"math"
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

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, name string, paused bool) error {
	_, err := update(ctx, s, func(t *txn) (bool, error) {
		t.route(name).meta.Paused, t.dirty = paused, true
		return paused, nil
	})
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
	now, attempts := b.txn.now, b.want.Jobs[event.AttemptTask]
	b.batch.Next = event.Never
	b.take(b.timeline(leasesLine).ready(cutoff, attempts))
	b.take(b.startable(attempts - len(b.batch.Jobs)))
	if first, ok := b.due().earliest(); ok && attempts > 0 && b.freeWorkers() > 0 {
		b.batch.Next = max(0, first.at.Sub(now), b.nextAttemptAt().Sub(now))
	}
	if b.meta.States[event.Triaging]+b.meta.States[event.Dead] > 0 {
		for task := event.TriageTask; task < event.Tasks; task++ {
			b.gatherTask(b.timeline(taskLines[task]), b.want.Jobs[task])
		}
	}
	if moreKeys, moreReplies := b.keys.sweep(), b.keys.trimReplies(b.limits.ReplyBytes); moreKeys || moreReplies {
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

func (b *batcher) startable(wanted int) []timedName {
	count := min(b.freeWorkers(), wanted)
	switch {
	case count <= 0 || b.nextAttemptAt().After(b.txn.now):
		return nil
	case b.breakerOpen():
		return b.leastTried()
	case b.limits.StartEvery > 0:
		count = 1
	}
	return b.due().ready(b.txn.now, count)
}

func (b *batcher) leastTried() (best []timedName) {
	fewest := math.MaxInt
	for _, entry := range b.due().ready(b.txn.now, store.ProbeCandidates) {
		if rec, _ := b.load(entry.name); rec.AttemptCount < fewest {
			best, fewest = []timedName{entry}, rec.AttemptCount
		}
	}
	return best
}

func (b *batcher) take(entries []timedName) {
	for _, entry := range entries {
		rec, ok := b.loadListed(entry.name)
		if !ok || b.taskBytes >= store.MaxBatchBytes {
			return
		}
		b.leave(rec)
		rec.Token, rec.at, rec.expired = b.want.Token, b.txn.now.Add(b.limits.Lease), rec.State == event.Delivering
		if rec.State == event.Pending {
			b.start(&rec)
		}
		b.enter(rec)
		b.handOut(rec)
	}
}

func (b *batcher) handOut(rec record) {
	job := store.Job{Task: rec.task, Expired: rec.expired, Probe: b.meta.Probe == rec.serial, Unread: b.inlineBytes+rec.Size > store.MaxInlineBytes}
	if job.Unread {
		job.Event = &event.Event{ID: event.JoinID(b.name, rec.serial), Status: rec.Status}
	} else {
		job.Event = b.event(rec, true)
		b.inlineBytes += rec.Size
	}
	b.taskBytes += rec.Size
	b.batch.Jobs = append(b.batch.Jobs, job)
}
