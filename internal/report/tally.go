package report

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	oneDay = 24 * time.Hour
	// KeptDays is how long a day's totals are kept after its end.
	KeptDays = 400
	// maxWriters is how many processes a day's record remembers the last write of.
	maxWriters = 64
	// parallelCalls share the store's round trips and commits.
	parallelCalls = 32
)

// sheet names the record of one route and one day, which counts from the Unix epoch.
type sheet struct {
	route string
	day   int64
}

func dayOf(t time.Time) int64 { return t.Unix() / int64(oneDay.Seconds()) }

func startOf(day int64) time.Time { return time.Unix(day*int64(oneDay.Seconds()), 0).UTC() }

func (s sheet) key() idempotency.Digest {
	return idempotency.Sum("totals", s.route, strconv.FormatInt(s.day, 10))
}

// record is a sheet as it is stored.
type record struct {
	totals
	// Writes makes a write that is repeated after a lost reply count once, and two equal ones of two instances twice.
	Writes []write `json:"writes"`
}

type write struct {
	By  string `json:"by"`
	Nth int64  `json:"nth"`
}

// batch is counts that keep their write until the store has confirmed it.
type batch struct {
	totals
	write
}

// Tally has what a process has counted for one store, and has yet to write. It outlives reloads. The zero value is ready.
type Tally struct {
	mu    sync.Mutex
	fresh map[sheet]*totals

	flushing    sync.Mutex
	last        write
	unconfirmed map[sheet]batch
}

func (t *Tally) change(route string, at time.Time, change func(*totals)) {
	s := sheet{route, dayOf(at)}
	t.mu.Lock()
	defer t.mu.Unlock()
	counted := t.fresh[s]
	if counted == nil {
		if counted = new(totals); t.fresh == nil {
			t.fresh = map[sheet]*totals{}
		}
		t.fresh[s] = counted
	}
	change(counted)
}

// Count adds to today's totals.
func (t *Tally) Count(route string, c Counts) {
	if c != (Counts{}) {
		t.change(route, time.Now(), func(sum *totals) { sum.Counts.add(c) })
	}
}

// CountEnd counts a change that the store has taken, if it ends an event. A batch stands for its members.
func (t *Tally) CountEnd(c store.Change, applied store.Applied) {
	ev, now := c.Event, time.Now()
	switch route := ev.ID.Route(); {
	case applied.Forgotten, ev.State == event.Discarded && ev.Cause == retrypolicy.CauseRejected && c.From == event.Delivering:
		t.Count(route, Counts{Rejected: ev.Progress.Links.Weight()})
	case c.From == "" || c.From == ev.State:
	case ev.State == event.Dead && !ev.Progress.Replayed():
		t.Count(route, Counts{Dead: ev.Progress.Links.Weight()})
	case ev.State == event.Delivered:
		t.change(route, now, func(sum *totals) {
			sum.Delivered += ev.Progress.Links.Weight()
			for _, member := range ev.Progress.Links.Members {
				sum.Times.add(bucketOf(now.Sub(member.Time())), 1)
			}
			if len(ev.Progress.Links.Members) == 0 {
				sum.Times.add(bucketOf(now.Sub(ev.ReceivedAt)), 1)
			}
		})
	}
}

// Flush writes what has been counted. What the store doesn't confirm is kept for the next call.
func (t *Tally) Flush(ctx context.Context, records store.Records) error {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	// A sheet's new counts wait for its unconfirmed ones, so after an outage it takes two rounds.
	again := len(t.unconfirmed) > 0
	err := t.flushOnce(ctx, records)
	if again && err == nil {
		err = t.flushOnce(ctx, records)
	}
	return err
}

func (t *Tally) flushOnce(ctx context.Context, records store.Records) error {
	t.seal()
	var (
		writes    errgroup.Group
		confirmed = make(chan sheet, len(t.unconfirmed))
	)
	writes.SetLimit(parallelCalls)
	for s, b := range t.unconfirmed {
		writes.Go(func() error {
			err := b.store(ctx, records, s)
			if err == nil {
				confirmed <- s
			}
			return err
		})
	}
	err := writes.Wait()
	close(confirmed)
	for s := range confirmed {
		delete(t.unconfirmed, s)
	}
	return err
}

func (t *Tally) seal() {
	if t.unconfirmed == nil {
		t.unconfirmed, t.last.By = map[sheet]batch{}, event.NewToken()
	}
	t.last.Nth++
	t.mu.Lock()
	defer t.mu.Unlock()
	for s, counted := range t.fresh {
		if _, waits := t.unconfirmed[s]; !waits {
			t.unconfirmed[s] = batch{*counted, t.last}
			delete(t.fresh, s)
		}
	}
}

func (b batch) store(ctx context.Context, records store.Records, s sheet) error {
	ttl := time.Until(startOf(s.day + 1 + KeptDays))
	_, err := store.Update(ctx, store.Cumulative{Records: records}, s.key(), max(ttl, time.Second), func(r *record) bool {
		if slices.ContainsFunc(r.Writes, func(w write) bool { return w.By == b.By && w.Nth >= b.Nth }) {
			return false
		}
		r.add(b.totals)
		others := slices.DeleteFunc(r.Writes, func(w write) bool { return w.By == b.By })
		r.Writes = append(others[max(len(others)+1-maxWriters, 0):], b.write)
		return true
	})
	return err
}
