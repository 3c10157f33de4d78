package search

import (
	"context"
	"slices"

	"github.com/hookguard/hookguard/internal/store"
)

// stream is what one query finds, newest first, read a page at a time.
type stream[T any] struct {
	query store.Query
	items []T
	ended bool
}

// merger takes turns between streams, so that their items come newest first, and each serial once.
type merger[T any] struct {
	streams []*stream[T]
	serial  func(T) string
	// read may return less than a page, and says whether nothing follows.
	read func(context.Context, *store.Query) (_ []T, ended bool, _ error)
	// last is the serial that take returned last.
	last string
}

func (m *merger[T]) add(q store.Query, routes []string) {
	for _, q.Route = range routes {
		m.streams = append(m.streams, &stream[T]{query: q})
	}
}

func (s *stream[T]) mustRead() bool { return len(s.items) == 0 && !s.ended }

// mustRead reports whether take would call the store.
func (m *merger[T]) mustRead() bool { return slices.ContainsFunc(m.streams, (*stream[T]).mustRead) }

// take returns the next item. Of two with one serial it is that of the earlier stream.
func (m *merger[T]) take(ctx context.Context) (item T, ok bool, err error) {
	for {
		var newest *stream[T]
		for _, s := range m.streams {
			if s.mustRead() {
				if s.items, s.ended, err = m.read(ctx, &s.query); err != nil {
					return item, false, err
				}
			}
			if len(s.items) > 0 && (newest == nil || m.serial(s.items[0]) > m.serial(newest.items[0])) {
				newest = s
			}
		}
		if newest == nil {
			return item, false, nil
		}
		item, newest.items = newest.items[0], newest.items[1:]
		if newest.query.Before = m.serial(item); m.serial(item) != m.last {
			m.last = m.serial(item)
			return item, true, nil
		}
	}
}
