package filestore

import (
	"errors"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/store/boltpages"
)

// wipe overwrites the free pages, in which bbolt leaves what was deleted. It does nothing if nothing has changed since the last time.
func (d *database) wipe() error {
	if err := d.checkpoint(); err != nil {
		return err
	}
	var clean bool
	err := d.bolt.View(func(tx *bolt.Tx) error {
		clean = string(tx.Bucket(bucketInfo).Get(keyWiped)) == strconv.Itoa(tx.ID())
		return nil
	})
	if err != nil || clean {
		return err
	}
	// A file that bbolt's own tools wrote has a list of its free pages, until the next commit.
	if err := d.bolt.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketInfo).Delete(keyWiped) }); err != nil {
		return err
	}
	info, err := d.file.Stat()
	if err != nil {
		return err
	}
	if err := errors.Join(boltpages.Open(d.file, info.Size()).ZeroUnused(d.file), d.file.Sync()); err != nil {
		return err
	}
	return d.bolt.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketInfo).Put(keyWiped, []byte(strconv.Itoa(tx.ID()))) })
}
