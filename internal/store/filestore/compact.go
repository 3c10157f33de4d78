package filestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/store"
)

const (
	// compactStep is how many bytes are read between two commits.
	compactStep = 2 << 20
	// With up to lastChanges keys left to copy, or after maxCatchUps rounds, the rest is done while calls wait.
	lastChanges, maxCatchUps = 4000, 10
)

// compaction copies the data into a new file, a step at a time, while the old one stays in use. It then copies what has changed meanwhile.
type compaction struct {
	loop *commitLoop
	// path is the old file's, with its links resolved.
	path   string
	bolt   *bolt.DB
	file   *os.File
	census census
}

func compactingPath(path string) (resolved, temporary string, err error) {
	resolved, err = filepath.EvalSymlinks(path)
	return resolved, resolved + ".compacting", err
}

// Compact implements store.Archive.
func (a archive) Compact(ctx context.Context) ([]store.Compacted, error) {
	if !a.s.compacting.TryLock() {
		return nil, store.CompactError{Err: errors.New("the file is being compacted already")}
	}
	defer a.s.compacting.Unlock()
	done := store.Compacted{Name: a.s.loop.db.path, BytesBefore: fileSize(a.s.loop.db.path)}
	if err := (&compaction{loop: a.s.loop}).run(ctx); err != nil {
		// As on a disk with no room for a second file, or for a file that is itself a mount.
		if a.s.Wipe(ctx) == nil {
			err = fmt.Errorf("%w. The file keeps its size, but its free space has been overwritten", err)
		}
		return nil, store.CompactError{Err: err}
	}
	done.BytesAfter = fileSize(done.Name)
	return []store.Compacted{done}, nil
}

func fileSize(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}

// step waits for its work whatever becomes of the caller, since the work uses the new file.
func (c *compaction) step(work func(*database) error) error {
	return c.loop.alone(context.Background(), func(d *database) error { return d.use(func() error { return work(d) }) })
}

func (c *compaction) run(ctx context.Context) (err error) {
	var temporary string
	err = c.step(func(d *database) (err error) {
		if c.path, temporary, err = compactingPath(d.path); err != nil {
			return err
		}
		d.changed = map[string]bool{}
		return d.checkpoint()
	})
	defer func() {
		_ = c.loop.alone(context.Background(), func(d *database) error { d.changed = nil; return nil }) // fails only once the store is closed
		if c.bolt != nil {
			err = errors.Join(err, c.bolt.Close())
		}
		_ = os.Remove(temporary)
	}()
	if err != nil {
		return err
	}
	if err := c.create(temporary); err != nil {
		return err
	}
	if err := c.copyAll(ctx); err != nil {
		return err
	}
	if err := c.catchUp(); err != nil {
		return err
	}
	if err := c.step(func(d *database) error { return c.takeOver(d, temporary) }); err != nil {
		return err
	}
	// c has the old file now. A process that was waiting for its lock must not get it.
	time.Sleep(lockTimeout)
	return nil
}

func (c *compaction) create(path string) (err error) {
	_ = os.Remove(path)
	if c.bolt, err = openBolt(path, &c.file); err != nil {
		return err
	}
	c.bolt.NoSync = true
	return c.bolt.Update(func(tx *bolt.Tx) (err error) {
		for _, name := range [][]byte{bucketInfo, bucketData, bucketJournal} {
			if _, err = tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(bucketInfo).Put(keyFormat, []byte(strconv.Itoa(format)))
	})
}

func (c *compaction) copyAll(ctx context.Context) error {
	for from := []byte{}; from != nil; {
		var read []change
		err := c.step(func(d *database) error {
			return d.bolt.View(func(tx *bolt.Tx) error {
				cursor := tx.Bucket(bucketData).Cursor()
				key, sealed := cursor.Seek(from)
				for size := 0; key != nil && size < compactStep; key, sealed = cursor.Next() {
					read, size = append(read, change{key: string(key), value: bytes.Clone(sealed)}), size+len(key)+len(sealed)
				}
				from = bytes.Clone(key)
				return nil
			})
		})
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := c.write(read); err != nil {
			return err
		}
	}
	return nil
}

// takeChanged returns the keys that have changed since it was last called.
func takeChanged(d *database) ([]string, error) {
	err := d.checkpoint()
	keys := slices.Sorted(maps.Keys(d.changed))
	clear(d.changed)
	return keys, err
}

// readSome returns the values of the first of the keys, and the keys that are left.
func readSome(d *database, keys []string) (read []change, left []string, err error) {
	err = d.bolt.View(func(tx *bolt.Tx) error {
		for size := 0; len(keys) > 0 && size < compactStep; keys = keys[1:] {
			read = append(read, change{key: keys[0], value: bytes.Clone(tx.Bucket(bucketData).Get([]byte(keys[0])))})
			size += read[len(read)-1].size()
		}
		return nil
	})
	return read, keys, err
}

func (c *compaction) catchUp() error {
	for range maxCatchUps {
		var keys []string
		err := errors.Join(c.bolt.Sync(), c.step(func(d *database) (err error) {
			keys, err = takeChanged(d)
			return err
		}))
		few := len(keys) <= lastChanges
		for len(keys) > 0 && err == nil {
			var read []change
			err = c.step(func(d *database) (err error) {
				read, keys, err = readSome(d, keys)
				return err
			})
			err = errors.Join(err, c.write(read))
		}
		if few || err != nil {
			return err
		}
	}
	return nil
}

// write takes values as they are sealed, so that damage stays visible.
func (c *compaction) write(changes []change) error {
	return c.bolt.Update(func(tx *bolt.Tx) (err error) {
		data := tx.Bucket(bucketData)
		data.FillPercent = 0.9
		for _, ch := range changes {
			key := []byte(ch.key)
			if data.Get(key) != nil {
				c.census.remove(key)
			}
			if ch.value == nil {
				err = data.Delete(key)
			} else {
				c.census.add(key)
				err = data.Put(key, ch.value)
			}
			if err != nil {
				return err
			}
		}
		return tx.Bucket(bucketInfo).Put(keyCensus, c.census.encode())
	})
}

// takeOver copies the last changes, and puts the new file in the old one's place. A crash leaves one or the other, whole.
func (c *compaction) takeOver(d *database, temporary string) error {
	keys, err := takeChanged(d)
	for len(keys) > 0 && err == nil {
		var read []change
		if read, keys, err = readSome(d, keys); err == nil {
			err = c.write(read)
		}
	}
	if err != nil {
		return err
	}
	err = d.bolt.View(func(tx *bolt.Tx) error {
		if !bytes.Equal(tx.Bucket(bucketInfo).Get(keyCensus), c.census.encode()) {
			return errors.New("the copy has other keys than the file")
		}
		return nil
	})
	if err = errors.Join(err, c.bolt.Sync()); err != nil {
		return err
	}
	if err := os.Rename(temporary, c.path); err != nil {
		return err
	}
	c.bolt.NoSync = false
	d.bolt, d.file, d.journal, c.bolt = c.bolt, c.file, nil, d.bolt
	return syncDir(filepath.Dir(c.path))
}
