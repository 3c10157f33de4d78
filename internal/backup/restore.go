package backup

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/move"
)

const (
	errNotEmpty  = operator.RefusedError("a backup restores only into an empty store")
	errRestoring = operator.RefusedError("a restore into this store has begun and not ended: let it end, or run it again with the same backup")
)

// restoring names the record of a restore that has begun and not ended. It has the backup's checksum, and then the mark parked.
var restoring = idempotency.Sum("restoring")

const (
	parked = " parked"

	restoringTTL = 30 * 24 * time.Hour
	// parallelEvents share the store's commits, if they are small.
	parallelEvents = 32
)

// Restore fills an empty store. If it is cut off, the same backup can be restored again.
//
// It first parks all events, so that a line is whole before any of it runs. Once that is on record it adds
// nothing more, so a second run can't bring back an event or a key that has ended since the first.
func (a Archiver) Restore(ctx context.Context, f *File) (Contents, error) {
	if !a.Restoring.TryLock() {
		return Contents{}, errRestoring
	}
	defer a.Restoring.Unlock()
	s, err := f.survey()
	if err != nil {
		return Contents{}, err
	}
	reached, err := a.begin(ctx, f)
	if err != nil {
		return Contents{}, err
	}
	r := restore{Archiver: a, file: f, survey: &s, transfers: store.NewTransfers()}
	copier := move.Copier{To: a.Store, Key: ownKey}
	// Members are there when their batch ends, and an old event's end supersedes no newer dead letter.
	isIdle := func(ev *event.Event) bool { return ev.State == event.Gathered || ev.State.Finished() }
	steps := []step{
		r.events(isIdle, copier.Unpark), r.events(func(ev *event.Event) bool { return !isIdle(ev) }, copier.Unpark),
		r.spooled, r.mark(f.sum+parked, ""),
	}
	if reached == f.sum {
		steps = append([]step{r.allButEvents, r.events(func(*event.Event) bool { return true }, copier.Park), r.mark(f.sum, f.sum+parked)}, steps...)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return Contents{}, fmt.Errorf("the restore has stopped, and goes on if it is run again with the same backup: %w", err)
		}
	}
	return s.Contents, nil
}

// begin returns the record of the restore.
func (a Archiver) begin(ctx context.Context, f *File) (reached string, err error) {
	to := store.Impatient{Store: a.Store}
	if reached, err = to.Load(ctx, restoring); err != nil || strings.HasPrefix(reached, f.sum) {
		return reached, err
	}
	names, err := to.Routes(ctx)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		notEmpty := fmt.Errorf("%w, and this one has events or keys of the route %s", errNotEmpty, name)
		err := store.EachEvent(ctx, to, store.Query{Route: name, AnyOf: event.States}, func([]*event.Event) error { return notEmpty })
		if err == nil {
			err = store.EachEntry(ctx, to, name, func([]store.Entry) error { return notEmpty })
		}
		if err != nil {
			return "", err
		}
	}
	if reached, err = to.Swap(ctx, store.Swap{Key: restoring, Old: reached, New: f.sum, TTL: restoringTTL}); err == nil && reached != f.sum {
		err = errRestoring
	}
	return reached, err
}

// ownKey is for an event that let go of its key between the reading of the two.
func ownKey(_ context.Context, ev *event.Event) (*event.Holder, error) {
	if ev.State.Finished() || ev.ReleasedKey() || ev.Damage != 0 {
		return nil, nil
	}
	return new(ev.Holder(nil)), nil
}

type restore struct {
	Archiver
	file      *File
	survey    *survey
	transfers store.Transfers
}

type step func(context.Context) error

func (r restore) mark(from, to string) step {
	return func(ctx context.Context) error {
		_, err := store.Impatient{Store: r.Store}.Swap(ctx, store.Swap{Key: restoring, Old: from, New: to, TTL: restoringTTL})
		return err
	}
}

// stepTime bounds the writes for one item.
func stepTime(size int64) time.Duration { return 4*store.Timeout + store.TimeoutFor(2*size) }

func (r restore) allButEvents(ctx context.Context) error {
	return r.file.each(func(it item, _ *event.Event) error {
		ctx, cancel := context.WithTimeout(ctx, stepTime(store.MaxBatchBytes))
		defer cancel()
		switch {
		case it.Settings != nil:
			return r.settings(ctx, it.Route, *it.Settings)
		case it.Keys != nil, it.Records != nil:
			return r.entries(ctx, it)
		case it.Traces != nil:
			traces := make([]store.Trace, len(it.Traces))
			for i, t := range it.Traces {
				traces[i] = store.Trace{Serial: t.Serial, KeyHash: idempotency.Digest(t.Key), Label: store.Label(t.Label), Ended: t.Ended}
			}
			return r.Store.RestoreTraces(ctx, r.Routes.OrDefault(it.Route).Limits, it.Route, traces)
		case it.Reviews != nil:
			return r.Store.PutReviews(ctx, it.Route, it.Reviews)
		}
		return nil
	})
}

func (r restore) settings(ctx context.Context, name string, s settings) error {
	err := r.Store.Register(ctx, name)
	if s.Paused && err == nil {
		err = r.Store.SetPaused(ctx, name, event.Path{}, true)
	}
	for _, p := range s.PausedPaths {
		if err == nil {
			err = r.Store.SetPaused(ctx, name, event.Path{Name: p.Name, Digest: idempotency.Digest(p.Digest)}, true)
		}
	}
	return err
}

func (r restore) entries(ctx context.Context, it item) error {
	var entries []store.Entry
	window := r.Routes.OrDefault(it.Route).Window
	for _, saved := range it.Keys {
		if key, ok := r.survey.key(it.Route, saved, window); ok {
			entries = append(entries, key)
		}
	}
	for _, saved := range it.Records {
		if left := time.Until(saved.Expires); left > time.Millisecond {
			entries = append(entries, store.Entry{Key: idempotency.Digest(saved.Key), Value: string(saved.Value), TTL: left})
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return r.Store.RestoreEntries(ctx, it.Route, entries)
}

// events returns a pass over the events that selects picks.
func (r restore) events(selects func(*event.Event) bool, put func(context.Context, *route.Route, event.Event) error) step {
	return func(ctx context.Context) error {
		writes, failed := errgroup.WithContext(ctx)
		writes.SetLimit(parallelEvents)
		err := r.file.each(func(it item, ev *event.Event) error {
			if it.Event == nil {
				return nil
			}
			if ev = r.survey.event(ev); ev != nil && selects(ev) {
				done := r.transfers.Await(ev.Size)
				writes.Go(func() error {
					defer done()
					ctx, cancel := context.WithTimeout(ctx, stepTime(ev.Size))
					defer cancel()
					return put(ctx, r.Routes.OrDefault(ev.ID.Route()), *ev)
				})
			}
			return failed.Err()
		})
		return cmp.Or(writes.Wait(), err)
	}
}

// spooled comes last, so that an event that had left the spool meanwhile is known.
func (r restore) spooled(ctx context.Context) error {
	return r.file.each(func(it item, ev *event.Event) error {
		if it.Spooled == nil {
			return ctx.Err()
		}
		t := event.OutOfSpool(*ev, event.NewToken(), time.Now().UTC())
		if t.Err != nil {
			return t.Err
		}
		unlimited := *r.Routes.OrDefault(ev.ID.Route())
		unlimited.Limits = unlimited.Limits.Unbounded()
		return r.Accept(&unlimited, t.Event)
	})
}
