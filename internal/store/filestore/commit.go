package filestore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// maxGroup is how many calls share one commit at most.
const maxGroup = 1024

type call struct {
	ctx    context.Context
	writes bool
	run    func(*txn)
	done   chan error
}

// commitLoop runs all calls, reads too, so that none sees a change that is not yet on disk.
func (s *Store) commitLoop() {
	var aged <-chan time.Time
	for {
		if aged == nil && (s.journal == nil || s.journal.bytes > 0) {
			aged = time.After(s.journalAge)
		}
		select {
		case <-s.closed:
			return
		case <-aged:
			aged = nil
			_ = s.transact(0, func(*txn) {}) // the journal stays as it was, and writes report the disk's trouble
		case first := <-s.calls:
			s.serve(s.gather(first))
		}
	}
}

// gather lets the calls that came during one fsync share the next. Unlike bbolt's Batch it
// waits for no company, but it lets the goroutines that are about to call have their turn.
func (s *Store) gather(first *call) []*call {
	runtime.Gosched()
	group := []*call{first}
	for len(group) < maxGroup {
		select {
		case c := <-s.calls:
			group = append(group, c)
		default:
			return group
		}
	}
	return group
}

// serve answers the reads first, so that they don't wait for the fsync.
func (s *Store) serve(group []*call) {
	var writes []*call
	for _, c := range group {
		if c.writes {
			writes = append(writes, c)
		} else {
			c.done <- s.db.View(func(tx *bolt.Tx) error { return s.read(tx, c) })
		}
	}
	if len(writes) == 0 {
		return
	}
	err := s.transact(s.journalBytes, func(t *txn) {
		for _, c := range writes {
			if c.ctx.Err() == nil {
				c.run(t)
			}
		}
	})
	for _, c := range writes {
		c.done <- errors.Join(err, c.ctx.Err())
	}
}

func (s *Store) read(tx *bolt.Tx, c *call) error {
	t, err := s.begin(tx)
	if err != nil {
		return err
	}
	c.run(t)
	return t.err
}

func (s *Store) begin(tx *bolt.Tx) (*txn, error) {
	if s.journal == nil {
		j, err := readJournal(tx)
		if err != nil {
			return nil, err
		}
		s.journal = j
	}
	return &txn{data: tx.Bucket(bucketData), journal: s.journal, now: s.now().Truncate(time.Microsecond), routes: map[string]*route{}}, nil
}

// transact commits the work's changes: with a checkpoint, if the journal would outgrow its room.
func (s *Store) transact(room int, work func(*txn)) (err error) {
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() {
		_ = tx.Rollback() // fails only after a commit
		if err != nil {
			s.journal = nil // it has changes that the file may lack
		}
	}()
	t, err := s.begin(tx)
	if err != nil {
		return err
	}
	work(t)
	switch err = t.finish(); {
	case err != nil:
	case t.cleared || t.journal.bytes+t.size > room:
		err = t.journal.checkpoint(tx)
	case len(t.changes) > 0:
		err = t.journal.append(tx, t.changes, t.size)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// update runs change in the next commit, and returns once that is on disk. An
// error from change is an answer: it must have written nothing before it.
func update[T any](ctx context.Context, s *Store, change func(*txn) (T, error)) (T, error) {
	return await(ctx, s, true, change)
}

func view[T any](ctx context.Context, s *Store, read func(*txn) (T, error)) (T, error) {
	return await(ctx, s, false, read)
}

func await[T any](ctx context.Context, s *Store, writes bool, work func(*txn) (T, error)) (T, error) {
	var (
		result, zero T
		answer, err  error
	)
	c := &call{ctx: ctx, writes: writes, done: make(chan error, 1), run: func(t *txn) { result, answer = work(t) }}
	select {
	case s.calls <- c:
		select {
		case err = <-c.done:
		case <-ctx.Done():
			err = ctx.Err()
		}
	case <-s.closed:
		err = bolterrors.ErrDatabaseNotOpen
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return zero, fmt.Errorf("file store: %w", err)
	}
	return result, answer
}
