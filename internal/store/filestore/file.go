// Package filestore keeps events in one bbolt file, for one instance.
package filestore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hookguard/hookguard/internal/store"
)

var (
	bucketInfo   = []byte("hookguard")
	bucketRoutes = []byte("routes")
	keyFormat    = []byte("format")
)

// ErrLocked means that a running process has the file open.
var ErrLocked = errors.New("locked by another process")

// Options configure a Store.
type Options struct {
	Path string
	// Now replaces the clock in tests.
	Now func() time.Time
}

// Store implements store.Store.
type Store struct {
	db     *bolt.DB
	now    func() time.Time
	grace  store.Grace
	writes chan *write
	closed chan struct{}
	writer sync.WaitGroup
}

// Open creates or opens the file and locks it.
func Open(o Options) (*Store, error) {
	dir := filepath.Dir(o.Path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := bolt.Open(o.Path, 0o600, &bolt.Options{
		Timeout: time.Second, NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w: give each instance its own file, or share a Redis", o.Path, ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", o.Path, err)
	}
	s := &Store{db: db, now: o.Now, writes: make(chan *write), closed: make(chan struct{})}
	if s.now == nil {
		s.now = time.Now
	}
	if err := errors.Join(db.Update(s.prepare), syncDir(dir)); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", o.Path, err), db.Close())
	}
	s.writer.Go(s.commitLoop)
	return s, nil
}

func (s *Store) prepare(tx *bolt.Tx) error {
	info, err := tx.CreateBucketIfNotExists(bucketInfo)
	if err != nil {
		return err
	}
	if format, _ := strconv.Atoi(string(info.Get(keyFormat))); format > store.Format {
		return store.NewerFormatError(format)
	}
	if _, err := tx.CreateBucketIfNotExists(bucketRoutes); err != nil {
		return err
	}
	t := s.begin(tx)
	t.put(info, keyFormat, []byte(strconv.Itoa(store.Format)))
	// The lock proves that the owner of every lease is gone.
	for _, name := range t.routeNames() {
		t.route(name).expireLeases()
	}
	return t.finish()
}

// Close finishes the writes under way and unlocks the file.
func (s *Store) Close() error {
	close(s.closed)
	s.writer.Wait()
	return s.db.Close()
}

// maxGroup is how many writes share one commit at most.
const maxGroup = 1024

type write struct {
	ctx  context.Context
	run  func(*txn)
	done chan error
}

// commitLoop lets the writes that arrive during one fsync share the next.
// Unlike bbolt's Batch it never waits for company.
func (s *Store) commitLoop() {
	for {
		var group []*write
		select {
		case <-s.closed:
			return
		case w := <-s.writes:
			group = append(group, w)
		}
		for more := true; more && len(group) < maxGroup; {
			select {
			case w := <-s.writes:
				group = append(group, w)
			default:
				more = false
			}
		}
		err := s.commit(group)
		for _, w := range group {
			w.done <- errors.Join(err, w.ctx.Err())
		}
	}
}

func (s *Store) commit(group []*write) error {
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only after a commit
	t := s.begin(tx)
	for _, w := range group {
		if w.ctx.Err() == nil {
			w.run(t)
		}
	}
	if err := t.finish(); err != nil || !t.dirty {
		return err
	}
	return tx.Commit()
}

// update runs change in the next commit, and returns once that is on disk. An
// error from change is an answer: it must have written nothing before it.
func update[T any](ctx context.Context, s *Store, change func(*txn) (T, error)) (T, error) {
	var (
		result, zero T
		answer, err  error
	)
	w := &write{ctx: ctx, done: make(chan error, 1), run: func(t *txn) { result, answer = change(t) }}
	select {
	case s.writes <- w:
		select {
		case err = <-w.done:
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

func view[T any](s *Store, read func(*txn) (T, error)) (result T, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		t := s.begin(tx)
		result, err = read(t)
		return errors.Join(err, t.err)
	})
	return result, err
}
