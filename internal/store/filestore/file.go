// Package filestore keeps events in one bbolt file, for one instance.
package filestore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/store"
)

// ErrLocked means that a running process has the file open.
var ErrLocked = errors.New("locked by another process")

// Options configure a Store.
type Options struct {
	Path string
	// Now replaces the clock in tests.
	Now func() time.Time
}

// Store implements store.Source.
type Store struct {
	archive
	loop       *commitLoop
	grace      store.Grace
	compacting sync.Mutex
}

// Open creates or opens the file, checks all of it, and locks it. Damage is no error
// here, so that it stops only what needs this file: see Store.Damage.
func Open(o Options) (*Store, error) { return open(o, maxJournalBytes, maxJournalAge) }

func open(o Options, journalBytes int, journalAge time.Duration) (*Store, error) {
	db := &database{path: o.Path, now: o.Now, journalBytes: journalBytes}
	if db.now == nil {
		db.now = time.Now
	}
	if err := db.open(); err != nil {
		return nil, err
	}
	s := &Store{loop: startCommitLoop(db, journalAge)}
	s.archive = archive{s}
	return s, nil
}

// Damage returns what has been found wrong with the file, when it was opened or since.
func (s *Store) Damage() store.Damage { return *s.loop.db.damage.Load() }

// Reopen tries an unusable file again, since an admin may have replaced it.
func (s *Store) Reopen(ctx context.Context) error {
	if s.Damage().Unusable == nil {
		return nil
	}
	return s.loop.alone(ctx, (*database).reopen)
}

// Close finishes the writes under way and unlocks the file.
func (s *Store) Close() error { return s.loop.close() }
