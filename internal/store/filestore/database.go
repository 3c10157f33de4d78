package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hookguard/hookguard/internal/store"
)

// format is the version of the file's layout. upgrade.go reads version 1.
const format = 2

var (
	bucketInfo    = []byte("hookguard")
	bucketData    = []byte("data-2")
	bucketJournal = []byte("journal-2")

	// The keys of the info bucket: the format, the data bucket's census, and the commit that followed the last wipe.
	keyFormat, keyCensus, keyWiped = []byte("format"), []byte("census"), []byte("wiped")
)

const lockTimeout = time.Second

// database is the open file. But for damage, only the commit loop touches it.
type database struct {
	path         string
	now          func() time.Time
	journalBytes int
	damage       atomic.Pointer[store.Damage]

	// bolt is nil while the file is unusable. file is bolt's own handle.
	bolt *bolt.DB
	file *os.File
	// journal is nil when it must be read from the file.
	journal *journal
	// changed is set during a compaction, and has the keys that checkpoints have written since it last looked.
	changed map[string]bool
}

func (d *database) open() error {
	if err := makeDir(filepath.Dir(d.path)); err != nil {
		return err
	}
	found := store.Damage{Path: d.path}
	err := readLocked(d.path, func(f *os.File) (err error) {
		if stat, err := f.Stat(); err == nil && stat.Size() == 0 {
			// An admin may have made it, to mount it into a container.
			found.Notes = []string{"it was empty, and is now a new store: if it ever held events, they are lost"}
			return nil
		}
		found, err = inspect(f)
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explainOpen(d.path, err)
	}
	if found.Unusable == nil {
		err = d.guard(d.start)
	}
	switch {
	case errors.As(err, new(*store.DamageError)):
		return nil
	case err != nil:
		return errors.Join(explainOpen(d.path, err), d.close())
	}
	d.damage.Store(&found)
	return nil
}

// makeDir makes a directory and those above it, so that they survive a power cut.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return os.MkdirAll(path, 0o700)
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	_ = syncDir(filepath.Dir(path)) // one that may be written but not read can't be
	return nil
}

func (d *database) reopen() error {
	if d.bolt != nil {
		return nil
	}
	return d.open()
}

func explainOpen(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is %w: give each instance its own file, or share a Redis", path, ErrLocked)
	}
	return fmt.Errorf("opening %s: %w", path, err)
}

// readLocked lets read have the file while no process writes to it.
func readLocked(path string, read func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// This takes the lock, and reads only the headers. If those are damaged it fails, but only once it has had the lock.
	lock, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	if err == nil {
		defer lock.Close()
	}
	return read(f)
}

// openBolt sets file before it reads a page, so that a panic over a damaged one finds it set.
func openBolt(path string, file **os.File) (*bolt.DB, error) {
	return bolt.Open(path, 0o600, &bolt.Options{
		Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
		OpenFile: func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
			*file, err = os.OpenFile(path, flag, mode)
			return *file, err
		},
	})
}

func (d *database) start() (err error) {
	if d.bolt, err = openBolt(d.path, &d.file); err != nil {
		return err
	}
	if _, unfinished, err := compactingPath(d.path); err == nil {
		_ = os.Remove(unfinished) // a crash may have left it
	}
	if err := errors.Join(d.upgrade(), syncDir(filepath.Dir(d.path))); err != nil {
		return err
	}
	return d.transact(d.journalBytes, func(t *txn) {
		// The lock proves that the owner of every lease is gone.
		for _, name := range t.routeNames() {
			t.route(name).expireLeases()
		}
	})
}

func (d *database) close() error {
	db := d.bolt
	d.bolt, d.file, d.journal = nil, nil, nil
	if db == nil {
		return nil
	}
	return db.Close()
}

func (d *database) begin(tx *bolt.Tx) (*txn, error) {
	if d.journal == nil {
		j, err := readJournal(tx)
		if err != nil {
			return nil, err
		}
		d.journal = j
	}
	now := d.now().Truncate(time.Microsecond)
	return &txn{data: tx.Bucket(bucketData), journal: d.journal, now: now, routes: map[string]*route{}, changes: d.journal.changes[:0]}, nil
}

func (d *database) read(work func(*txn)) error {
	return d.bolt.View(func(tx *bolt.Tx) error {
		t, err := d.begin(tx)
		if err != nil {
			return err
		}
		work(t)
		return t.err
	})
}

// transact commits the work's changes: with a checkpoint, if the journal would outgrow its room.
func (d *database) transact(room int, work func(*txn)) error {
	tx, err := d.bolt.Begin(true)
	if err != nil {
		return err
	}
	done := false
	defer func() {
		if !done {
			d.journal = nil // it has changes that the file may lack
		}
		_ = tx.Rollback() // fails only after a commit
	}()
	t, err := d.begin(tx)
	if err != nil {
		return err
	}
	work(t)
	switch err = t.finish(); {
	case err != nil:
	case t.needsCheckpoint || t.journal.bytes+t.size > room || t.size > maxCommitBytes:
		if d.changed != nil {
			for key := range t.journal.values {
				d.changed[key] = true
			}
		}
		err = t.journal.checkpoint(tx, t.now, !t.needsCheckpoint && d.changed == nil)
	case len(t.changes) > 0:
		err = errors.Join(t.journal.append(tx, t.changes, t.size), t.journal.settle(tx))
	default:
		done = true
		return nil
	}
	if err == nil {
		err = tx.Commit()
	}
	done = err == nil
	return err
}

// checkpoint empties the journal.
func (d *database) checkpoint() error {
	return d.transact(0, func(t *txn) { t.needsCheckpoint = t.journal.bytes > 0 })
}

// shortenJournal is a checkpoint that may carry keys over.
func (d *database) shortenJournal() error { return d.transact(0, func(*txn) {}) }
