// Package filestore keeps events in one bbolt file, for one instance.
package filestore

import (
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
	bucketInfo    = []byte("hookguard")
	bucketData    = []byte("data")
	bucketJournal = []byte("journal")
	keyFormat     = []byte("format")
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
	calls  chan *call
	closed chan struct{}
	writer sync.WaitGroup

	// journal belongs to the commit loop. It is nil when it must be read from the file.
	journal      *journal
	journalBytes int
	journalAge   time.Duration
}

// Open creates or opens the file and locks it.
func Open(o Options) (*Store, error) { return open(o, maxJournalBytes, maxJournalAge) }

func open(o Options, journalBytes int, journalAge time.Duration) (*Store, error) {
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
	s := &Store{db: db, now: o.Now, calls: make(chan *call), closed: make(chan struct{}), journalBytes: journalBytes, journalAge: journalAge}
	if s.now == nil {
		s.now = time.Now
	}
	if err := s.start(dir); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", o.Path, err), db.Close())
	}
	s.writer.Go(s.commitLoop)
	return s, nil
}

func prepare(tx *bolt.Tx) error {
	info, err := tx.CreateBucketIfNotExists(bucketInfo)
	if err != nil {
		return err
	}
	if format, _ := strconv.Atoi(string(info.Get(keyFormat))); format > store.Format {
		return store.NewerFormatError(format)
	}
	for _, name := range [][]byte{bucketData, bucketJournal} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return info.Put(keyFormat, []byte(strconv.Itoa(store.Format)))
}

func (s *Store) start(dir string) error {
	if err := errors.Join(s.db.Update(prepare), syncDir(dir)); err != nil {
		return err
	}
	return s.transact(s.journalBytes, func(t *txn) {
		// The lock proves that the owner of every lease is gone.
		for _, name := range t.routeNames() {
			t.route(name).expireLeases()
		}
	})
}

// Close finishes the writes under way and unlocks the file.
func (s *Store) Close() error {
	close(s.closed)
	s.writer.Wait()
	return s.db.Close()
}
