// Package backup writes all that a store holds to one file while it is in use, and restores that into an empty store of either kind.
//
// A backup is no snapshot. It reads in the direction in which an event travels: the spool, the events, and then
// the keys that outlive them. So it misses none that was there when it began. A restore reconciles the parts.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/handover"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/spool"
)

// Archiver works on one store as a whole.
type Archiver struct {
	Store store.Store
	// Spool may be nil.
	Spool  store.Store
	Routes route.Table
	// Accept takes the spooled events of a backup.
	Accept spool.Accept
	// Restoring keeps a command that is given again from running beside its first run, which outlasts its client.
	Restoring *sync.Mutex
}

// Compact compacts the store and the spool.
func (a Archiver) Compact(ctx context.Context) ([]store.Compacted, error) {
	done, err := a.Store.Compact(ctx)
	if a.Spool == nil {
		return done, err
	}
	spool, spoolErr := a.Spool.Compact(ctx)
	return append(done, spool...), errors.Join(err, spoolErr)
}

// Write writes a backup. After an error, what it has written has no checksum, and so is refused.
func (a Archiver) Write(ctx context.Context, out io.Writer) error {
	began, d := time.Now().UTC(), dump{writer: &writer{out: out}, from: store.Impatient{Store: a.Store}}
	if begun, err := d.from.Load(ctx, restoring); err != nil || begun != "" {
		return cmp.Or[error](err, errRestoring)
	}
	if err := d.put(item{Began: began}); err != nil {
		return err
	}
	if a.Spool != nil {
		if err := (dump{d.writer, a.Spool}).eachRoute(ctx, dump.spooled); err != nil {
			return err
		}
	}
	if err := d.eachRoute(ctx, dump.settings, dump.events, dump.entries, dump.traces, dump.reviews); err != nil {
		return err
	}
	if err := d.entries(ctx, ""); err != nil {
		return err
	}
	return d.finish()
}

// dump writes parts of one store.
type dump struct {
	*writer
	from store.Store
}

func (d dump) eachRoute(ctx context.Context, parts ...func(dump, context.Context, string) error) error {
	names, err := d.from.Routes(ctx)
	for _, name := range names {
		for _, part := range parts {
			if err := part(d, ctx, name); err != nil {
				return err
			}
		}
	}
	return err
}

func (d dump) settings(ctx context.Context, name string) error {
	stats, err := d.from.Stats(ctx, name)
	if err != nil {
		return err
	}
	s := settings{Paused: stats.Paused}
	for _, p := range stats.Paths {
		if p.Paused {
			s.PausedPaths = append(s.PausedPaths, path{Name: p.Name, Digest: digest(p.Digest)})
		}
	}
	return d.put(item{Route: name, Settings: &s})
}

// eachEvent visits a route's events with their bodies, but for those that have left the store since they were listed.
func (d dump) eachEvent(ctx context.Context, name string, visit func(*event.Event) error) error {
	return store.EachEvent(ctx, d.from, store.Query{Route: name, AnyOf: event.States, Bodies: true}, func(page []*event.Event) (err error) {
		for _, ev := range page {
			if ev.Body != nil {
				err = visit(ev)
			} else {
				err = d.visitStored(ctx, ev.ID, visit)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (d dump) visitStored(ctx context.Context, id event.ID, visit func(*event.Event) error) error {
	switch ev, err := d.from.Get(ctx, id); {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	default:
		return visit(ev)
	}
}

func (d dump) spooled(ctx context.Context, name string) error {
	return d.eachEvent(ctx, name, func(ev *event.Event) error {
		stored, err := encodeEvent(ev)
		return errors.Join(err, d.put(item{Route: name, Spooled: stored}))
	})
}

func (d dump) events(ctx context.Context, name string) error {
	// written has the batches and their members, which can come up twice.
	written := map[event.ID]bool{}
	put := func(ev *event.Event) error {
		links := ev.Progress.Links
		switch {
		case written[ev.ID]:
			return nil
		case ev.HalfMoved():
			return operator.RefusedError(fmt.Sprintf("the event %s is half moved or half restored, and has no state yet: let that work end", ev.ID))
		case len(links.Members) > 0 || links.Batch != "" || ev.Gathers:
			written[ev.ID] = true
		}
		stored, err := encodeEvent(ev)
		return errors.Join(err, d.put(item{Route: name, Event: stored}))
	}
	// A batch that was made after the listing began is newer than any page that is left, and so are its late members.
	putLate := func(batch *event.Event) error {
		err := put(batch)
		for _, member := range batch.Progress.Links.Members {
			if err == nil && !written[member] {
				err = d.visitStored(ctx, member, put)
			}
		}
		return err
	}
	return d.eachEvent(ctx, name, func(ev *event.Event) error {
		err := put(ev)
		if batch := ev.Progress.Links.Batch; err == nil && ev.State == event.Gathered && batch != "" && !written[batch] {
			err = d.visitStored(ctx, batch, putLate)
		}
		return err
	})
}

// entries writes a route's keys, or for "" the records.
func (d dump) entries(ctx context.Context, name string) error {
	return store.EachEntry(ctx, d.from, name, func(page []store.Entry) error {
		page = slices.DeleteFunc(page, handover.IsRecord)
		now, entries, size := time.Now().UTC(), []entry{}, 0
		for i, e := range page {
			saved := entry{Key: digest(e.Key), Value: []byte(e.Value)}
			if e.TTL > 0 {
				saved.Expires = now.Add(e.TTL)
			}
			if entries, size = append(entries, saved), size+len(e.Value); size < store.MaxListBytes && i < len(page)-1 {
				continue
			}
			it := item{Route: name, Keys: entries}
			if name == "" {
				it = item{Records: entries}
			}
			if err := d.put(it); err != nil {
				return err
			}
			entries, size = nil, 0
		}
		return nil
	})
}

func (d dump) traces(ctx context.Context, name string) error {
	return store.EachTrace(ctx, d.from, name, func(page []store.Trace) error {
		traces := make([]trace, len(page))
		for i, t := range page {
			traces[i] = trace{Serial: t.Serial, Key: digest(t.KeyHash), Label: []byte(t.Label), Ended: t.Ended}
		}
		return d.put(item{Route: name, Traces: traces})
	})
}

func (d dump) reviews(ctx context.Context, name string) error {
	return store.EachReview(ctx, d.from, store.Query{Route: name}, func(page []event.Review) error {
		return d.put(item{Route: name, Reviews: page})
	})
}
