package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
)

// An event touches keys all over the data bucket, and bbolt writes a page for each. So a commit
// only adds an entry to the journal bucket. A checkpoint later makes many commits' changes at
// once, by when most have undone each other, and empties the journal in the same transaction.
const (
	maxJournalBytes = 16 << 20
	maxJournalAge   = 2 * time.Second
)

// Each entry is a bucket with this one key. As a plain value it would be written again with its neighbours.
var keyChanges = []byte("changes")

var errCorruptJournal = errors.New("the journal is corrupt")

// journal is the journal bucket, as read into memory.
type journal struct {
	*overlay
	bytes int
}

// change is a key's new value, or nil if it is deleted.
type change struct {
	key   string
	value []byte
	// isNew promises that the key did not exist. It is not stored.
	isNew bool
}

// size is no less than the change takes in an entry.
func (c change) size() int { return len(c.key) + len(c.value) + 2*binary.MaxVarintLen32 }

// An entry has for each change the key's length, the key, the value's length plus one or else 0, and the value.
func (c change) appendTo(entry []byte) []byte {
	entry = append(binary.AppendUvarint(entry, uint64(len(c.key))), c.key...)
	if c.value == nil {
		return append(entry, 0)
	}
	return append(binary.AppendUvarint(entry, uint64(len(c.value))+1), c.value...)
}

func cutChange(entry []byte) (c change, rest []byte, _ error) {
	length, width := binary.Uvarint(entry)
	if width <= 0 || length > uint64(len(entry)-width) {
		return c, nil, errCorruptJournal
	}
	c.key, entry = string(entry[width:][:length]), entry[width:][length:]
	length, width = binary.Uvarint(entry)
	if width <= 0 || length > uint64(len(entry)-width+1) {
		return c, nil, errCorruptJournal
	}
	if entry = entry[width:]; length > 0 {
		c.value, entry = bytes.Clone(entry[:length-1]), entry[length-1:]
	}
	return c, entry, nil
}

func readJournal(tx *bolt.Tx) (*journal, error) {
	j, entries := &journal{overlay: newOverlay()}, tx.Bucket(bucketJournal)
	return j, entries.ForEachBucket(func(name []byte) error {
		entry := entries.Bucket(name).Get(keyChanges)
		for j.bytes += len(entry); len(entry) > 0; {
			c, rest, err := cutChange(entry)
			if err != nil {
				return err
			}
			j.set(c)
			entry = rest
		}
		return nil
	})
}

// append stores changes that the overlay already has.
func (j *journal) append(tx *bolt.Tx, changes []change, size int) error {
	entry := make([]byte, 0, size)
	for _, c := range changes {
		entry = c.appendTo(entry)
	}
	j.bytes += len(entry)
	entries := tx.Bucket(bucketJournal)
	number, err := entries.NextSequence()
	if err != nil {
		return err
	}
	bucket, err := entries.CreateBucket(binary.BigEndian.AppendUint64(nil, number))
	if err != nil {
		return err
	}
	return bucket.Put(keyChanges, entry)
}

func (j *journal) checkpoint(tx *bolt.Tx) error {
	err := errors.Join(j.writeTo(tx.Bucket(bucketData)), emptyBucket(tx, bucketJournal))
	*j = journal{overlay: newOverlay()}
	return err
}

func emptyBucket(tx *bolt.Tx, name []byte) error {
	if err := tx.DeleteBucket(name); err != nil {
		return err
	}
	_, err := tx.CreateBucket(name)
	return err
}
