package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// An event touches keys all over the data bucket, and bbolt writes a page for each. So a commit
// only adds entries to the journal bucket. A checkpoint later makes many commits' changes at
// once, by when most have undone each other, and empties the journal in the same transaction.
const (
	maxJournalBytes = 16 << 20
	maxJournalAge   = 2 * time.Second
	// A commit over maxCommitBytes has large bodies, which the journal would only write twice.
	maxCommitBytes = 2 << 20
	// entryBytes keeps an entry of several changes within one page. bbolt cuts up its runs of free
	// pages, so a longer one would come from the end of the file each time.
	entryBytes = 4<<10 - 64
)

// Each entry is a bucket with this one key. As a plain value it would be written again with its neighbours.
// The bucket's sequence is the number of its changes, and the journal's is the number of its entries.
var keyChanges = []byte("changes")

const errCorruptJournal = damaged("its journal has an unreadable entry")

// journal is the journal bucket, as read into memory.
type journal struct {
	*overlay
	bytes int
	// changes and entry are memory that each commit uses again. A checkpoint lets go of them.
	changes []change
	entry   []byte
	// carried has the keys that the last checkpoint left for later commits to settle.
	carried []string
	metas   map[string]knownMeta
}

// change is a key's new value, or nil if it is deleted.
type change struct {
	key   string
	value []byte
	// isNew promises that the key did not exist. It is not stored.
	isNew bool
}

// size is no less than the change takes in an entry.
func (c change) size() int { return len(c.key) + len(c.value) + 2*binary.MaxVarintLen32 + checksumLen }

// An entry has for each change the key's length, the key, the value's length plus one or else 0,
// the value, and a checksum of all that. Format 1 has no checksum.
func (c change) appendTo(entry []byte) []byte {
	start := len(entry)
	entry = append(binary.AppendUvarint(entry, uint64(len(c.key))), c.key...)
	if c.value == nil {
		entry = append(entry, 0)
	} else {
		entry = append(binary.AppendUvarint(entry, uint64(len(c.value))+1), c.value...)
	}
	return binary.BigEndian.AppendUint32(entry, checksum(nil, entry[start:]))
}

// maxKeyLen is more than any key of the data bucket takes.
const maxKeyLen = 255

// changeReader takes the first change off an entry. The change's value is part of the entry.
type changeReader func(entry []byte) (c change, rest []byte, _ error)

func cutUncheckedChange(entry []byte) (c change, rest []byte, _ error) {
	length, width := binary.Uvarint(entry)
	if width <= 0 || length > uint64(min(len(entry)-width, maxKeyLen)) {
		return c, nil, errCorruptJournal
	}
	key, entry := entry[width:][:length], entry[width:][length:]
	length, width = binary.Uvarint(entry)
	// Every key has a zero byte. Asking for it makes a search through damaged bytes quick.
	if width <= 0 || length > uint64(len(entry)-width+1) || bytes.IndexByte(key, 0) < 0 {
		return c, nil, errCorruptJournal
	}
	c.key, entry = string(key), entry[width:]
	if length > 0 {
		c.value, entry = entry[:length-1:length-1], entry[length-1:]
	}
	return c, entry, nil
}

func cutChange(entry []byte) (change, []byte, error) {
	c, rest, err := cutUncheckedChange(entry)
	if err != nil || len(rest) < checksumLen {
		return c, nil, errCorruptJournal
	}
	rest = rest[checksumLen:]
	if _, whole := unseal(nil, entry[:len(entry)-len(rest)]); !whole {
		return c, nil, errCorruptJournal
	}
	return c, rest, nil
}

// eachChange visits the changes of an entry, up to the first that is unreadable, and counts them.
func eachChange(entry []byte, cut changeReader, visit func(change)) (count uint64, _ error) {
	for ; len(entry) > 0; count++ {
		c, rest, err := cut(entry)
		if err != nil {
			return count, err
		}
		visit(c)
		entry = rest
	}
	return count, nil
}

func readJournal(tx *bolt.Tx) (*journal, error) {
	return readEntries(tx.Bucket(bucketJournal), cutChange)
}

func readEntries(entries *bolt.Bucket, cut changeReader) (*journal, error) {
	j := &journal{overlay: newOverlay()}
	return j, entries.ForEachBucket(func(name []byte) error {
		entry := entries.Bucket(name).Get(keyChanges)
		j.bytes += len(entry)
		_, err := eachChange(bytes.Clone(entry), cut, j.set)
		return err
	})
}

// append stores changes that the overlay already has.
func (j *journal) append(tx *bolt.Tx, changes []change, size int) error {
	entries, encoded := tx.Bucket(bucketJournal), slices.Grow(j.entry[:0], size)
	start, count := 0, 0
	for i, c := range changes {
		encoded, count = c.appendTo(encoded), count+1
		if i == len(changes)-1 || len(encoded)-start+changes[i+1].size() > entryBytes {
			if err := addEntry(entries, encoded[start:], count); err != nil {
				return err
			}
			start, count = len(encoded), 0
		}
	}
	j.bytes, j.changes, j.entry = j.bytes+len(encoded), changes, encoded
	return nil
}

func addEntry(entries *bolt.Bucket, entry []byte, changes int) error {
	number, err := entries.NextSequence()
	if err != nil {
		return err
	}
	bucket, err := entries.CreateBucket(binary.BigEndian.AppendUint64(nil, number))
	if err != nil {
		return err
	}
	return errors.Join(bucket.SetSequence(uint64(changes)), bucket.Put(keyChanges, entry))
}

func emptyBucket(tx *bolt.Tx, name []byte) error {
	if err := tx.DeleteBucket(name); err != nil {
		return err
	}
	_, err := tx.CreateBucket(name)
	return err
}
