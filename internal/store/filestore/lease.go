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
	batch, err := update(ctx, s, func(t *txn) (store.Batch, error) {
		b := batcher{route: t.route(w.Route), limits: l, want: w}
		return b.gather(cutoff), nil
	})
	if err != nil {
		s.grace.Lost(w.Route)
	} else {
		s.grace.Reached(w.Route, l.Lease, s.now())
	}
	return batch, err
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
		r.reschedule(rec, r.now.Add(l.Lease))
		return rec, nil
	})
	if !store.Answered(err) {
		s.grace.Lost(id.Route())
	}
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

func (r *route) reschedule(rec record, at time.Time) {
	r.leave(rec)
	rec.at = at
	r.enter(rec)
}

func (r *route) leased() []string { return r.ready(leases, time.UnixMicro(math.MaxInt64), math.MaxInt) }

func (r *route) expireLeases() {
	for _, serial := range r.leased() {
		rec, _ := r.load(serial)
		r.reschedule(rec, time.Unix(0, 0))
	}
}

func (r *route) breakerOpen(l store.Limits) bool {
	return l.Breaker.Threshold > 0 && r.meta.Breaker.Open()
}

func (r *route) freeSlots(l store.Limits) int {
	if r.meta.Paused || r.breakerOpen(l) && r.meta.Probe != "" {
		return 0
	}
	return l.Concurrency - int(r.meta.States[event.Delivering])
}

// nextStart counts from the last start, so that a changed rate applies at once.
func (r *route) nextStart(l store.Limits) time.Time {
	if l.StartEvery == 0 {
		return time.Time{}
	}
	return r.meta.LastStart.Add(l.StartEvery)
}

// gateOpens is when the rate and the breaker allow the next attempt.
func (r *route) gateOpens(l store.Limits) time.Time {
	if probeAt := r.meta.Breaker.ProbeAt; r.breakerOpen(l) && probeAt.After(r.nextStart(l)) {
		return probeAt
	}
	return r.nextStart(l)
}

// start turns a pending record into an attempt in flight.
func (r *route) start(l store.Limits, rec *record) {
	rec.State, rec.at, rec.Due = event.Delivering, r.now.Add(l.Lease), time.Time{}
	r.meta.LastStart = r.now
	if r.breakerOpen(l) {
		r.meta.Probe = rec.serial
	}
}

// batcher gathers the work for one Lease.
type batcher struct {
	*route
	limits store.Limits
	want   store.Want
	jobs   []store.Job
	bytes  int64
}

func (b *batcher) gather(cutoff time.Time) store.Batch {
	if b.repeat() {
		return store.Batch{Jobs: b.jobs}
	}
	b.take(b.ready(leases, cutoff, b.want.Attempts))
	b.take(b.startable())
	attempts := len(b.jobs)
	b.take(b.ready(chores, b.now, b.want.Chores))

	next := store.Never
	if at, _, ok := b.earliest(due); ok && b.freeSlots(b.limits) > 0 {
		next = max(0, at.Sub(b.now), b.gateOpens(b.limits).Sub(b.now))
	}
	if at, _, ok := b.earliest(chores); ok && len(b.jobs)-attempts < b.want.Chores {
		next = min(next, max(0, at.Sub(b.now)))
	}
	if b.sweep() {
		next = 0
	}
	return store.Batch{Jobs: b.jobs, Next: next}
}

// repeat hands out again the attempts of a call that gave up while its commit ran.
func (b *batcher) repeat() bool {
	if !b.want.Repeated {
		return false
	}
	for _, serial := range b.leased() {
		if rec, _ := b.load(serial); rec.Token == b.want.Token {
			b.reschedule(rec, b.now.Add(b.limits.Lease))
			b.handOut(rec)
		}
	}
	return len(b.jobs) > 0
}

func (b *batcher) startable() []string {
	count := min(b.freeSlots(b.limits), b.want.Attempts-len(b.jobs))
	switch {
	case count <= 0 || b.gateOpens(b.limits).After(b.now):
		return nil
	case b.breakerOpen(b.limits):
		return b.leastTried()
	case b.limits.StartEvery > 0:
		count = 1
	}
	return b.ready(due, b.now, count)
}

func (b *batcher) leastTried() []string {
	var best []string
	fewest := math.MaxInt
	for _, serial := range b.ready(due, b.now, store.ProbeCandidates) {
		if rec, _ := b.load(serial); rec.Tries < fewest {
			best, fewest = []string{serial}, rec.Tries
		}
	}
	return best
}

func (b *batcher) take(serials []string) {
	for _, serial := range serials {
		rec, ok := b.load(serial)
		if !ok || b.bytes >= store.MaxBatchBytes {
			continue
		}
		b.leave(rec)
		rec.Token, rec.at, rec.expired = b.want.Token, b.now.Add(b.limits.Lease), rec.State == event.Delivering
		if rec.State == event.Pending {
			b.start(b.limits, &rec)
		}
		b.enter(rec)
		b.handOut(rec)
	}
}

func (b *batcher) handOut(rec record) {
	b.bytes += rec.Size
	b.jobs = append(b.jobs, store.Job{Event: b.event(rec, true), Expired: rec.expired, Probe: b.meta.Probe == rec.serial})
}
