package filestore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"
)

// maxGroup is how many calls share one commit at most.
const maxGroup = 1024

// commitLoop runs all calls, reads too, so that none sees a change that is not yet on disk.
type commitLoop struct {
	db         *database
	journalAge time.Duration
	calls      chan *call
	closed     chan struct{}
	running    sync.WaitGroup
}

// call has one of read, write and alone.
type call struct {
	ctx         context.Context
	read, write func(*txn)
	alone       func(*database) error
	done        chan error
}

func startCommitLoop(db *database, journalAge time.Duration) *commitLoop {
	l := &commitLoop{db: db, journalAge: journalAge, calls: make(chan *call), closed: make(chan struct{})}
	l.running.Go(l.run)
	return l
}

func (l *commitLoop) close() error {
	close(l.closed)
	l.running.Wait()
	return l.db.close()
}

func (l *commitLoop) run() {
	var aged <-chan time.Time
	for {
		if aged == nil && (l.db.journal == nil || l.db.journal.bytes > 0) {
			aged = time.After(l.journalAge)
		}
		select {
		case <-l.closed:
			return
		case <-aged:
			aged = nil
			_ = l.db.use(l.db.shortenJournal) // the journal stays as it was, and writes report the disk's trouble
		case first := <-l.calls:
			l.serve(l.gather(first))
		}
	}
}

// gather lets the calls that came during one fsync share the next. Unlike bbolt's Batch it
// waits for no company, but it lets the goroutines that are about to call have their turn, for as long as any does.
func (l *commitLoop) gather(first *call) []*call {
	group := []*call{first}
	for before := 0; len(group) > before; {
		runtime.Gosched()
		before, group = len(group), l.addWaiting(group)
	}
	return group
}

func (l *commitLoop) addWaiting(group []*call) []*call {
	for len(group) < maxGroup {
		select {
		case c := <-l.calls:
			group = append(group, c)
		default:
			return group
		}
	}
	return group
}

// serve answers the reads first, so that they don't wait for the fsync.
func (l *commitLoop) serve(group []*call) {
	var reads, writes []*call
	for _, c := range group {
		switch {
		case c.write != nil:
			writes = append(writes, c)
		case c.read != nil:
			reads = append(reads, c)
		default:
			c.done <- c.alone(l.db)
		}
	}
	if l.read(reads); len(writes) > 0 {
		l.commit(writes)
	}
}

// read lets the calls share a transaction. One that fails ends it, and those after it get another.
func (l *commitLoop) read(reads []*call) {
	for len(reads) > 0 {
		err := l.db.use(func() error {
			return l.db.read(func(t *txn) {
				for ; len(reads) > 0; reads = reads[1:] {
					clear(t.routes) // an answer may have parts of one
					if reads[0].read(t); t.err != nil {
						return
					}
					reads[0].done <- nil
				}
			})
		})
		if len(reads) > 0 {
			reads[0].done <- err
			reads = reads[1:]
		}
	}
}

func (l *commitLoop) commit(writes []*call) {
	err := l.db.use(func() error {
		return l.db.transact(l.db.journalBytes, func(t *txn) {
			for _, c := range writes {
				if c.ctx.Err() == nil {
					c.write(t)
				}
			}
		})
	})
	for _, c := range writes {
		if errors.Is(err, errPanic) && len(writes) > 1 {
			l.commit([]*call{c}) // so that only the call that panics fails
		} else {
			c.done <- errors.Join(err, c.ctx.Err())
		}
	}
}

func (l *commitLoop) await(c *call) (err error) {
	c.done = make(chan error, 1)
	select {
	case l.calls <- c:
		select {
		case err = <-c.done:
		case <-c.ctx.Done():
			err = c.ctx.Err()
		}
	case <-l.closed:
		err = bolterrors.ErrDatabaseNotOpen
	case <-c.ctx.Done():
		err = c.ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("file store: %w", err)
	}
	return nil
}

// alone runs work between two commits.
func (l *commitLoop) alone(ctx context.Context, work func(*database) error) error {
	return l.await(&call{ctx: ctx, alone: work})
}

// update runs change in the next commit, and returns once that is on disk. An error from change
// is an answer: it must have written nothing before it. change runs again if another one panics.
func update[T any](ctx context.Context, s *Store, change func(*txn) (T, error)) (T, error) {
	c := &call{ctx: ctx}
	return await(s, c, &c.write, change)
}

func view[T any](ctx context.Context, s *Store, read func(*txn) (T, error)) (T, error) {
	c := &call{ctx: ctx}
	return await(s, c, &c.read, read)
}

func await[T any](s *Store, c *call, as *func(*txn), work func(*txn) (T, error)) (T, error) {
	var (
		result, zero T
		answer       error
	)
	*as = func(t *txn) { result, answer = work(t) }
	if err := s.loop.await(c); err != nil {
		return zero, err
	}
	return result, answer
}
