package filestore

import (
	"bytes"
	"errors"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/event"
)

// Format 1 has these buckets in place of bucketData and bucketJournal, and no checksums.
var (
	bucketOldData    = []byte("data")
	bucketOldJournal = []byte("journal")
)

// upgradeBatch is how many bytes of format 1 one commit takes over.
const upgradeBatch = 4 << 20

// upgrade gives a new file its buckets, and brings a file of format 1 to this one. It works in place,
// one commit after another, so it needs no room for a copy, and goes on after a crash.
func (d *database) upgrade() error {
	var isCurrent, hasOldData bool
	look := func(tx *bolt.Tx) error {
		isCurrent, hasOldData = tx.Bucket(bucketData) != nil, tx.Bucket(bucketOldData) != nil
		return nil
	}
	err := d.bolt.View(look)
	if err == nil && !isCurrent {
		err = d.bolt.Update(createBuckets)
	}
	for err == nil && hasOldData {
		err = errors.Join(d.transact(0, takeOverBatch), d.bolt.View(look))
	}
	return err
}

func createBuckets(tx *bolt.Tx) error {
	for _, name := range [][]byte{bucketInfo, bucketData, bucketJournal} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	info := tx.Bucket(bucketInfo)
	return errors.Join(info.Put(keyFormat, []byte(strconv.Itoa(format))), info.Put(keyCensus, census{}.encode()), emptyOldJournal(tx))
}

func emptyOldJournal(tx *bolt.Tx) error {
	entries, data := tx.Bucket(bucketOldJournal), tx.Bucket(bucketOldData)
	if entries == nil {
		return nil
	}
	j, err := readEntries(entries, cutUncheckedChange)
	if err != nil {
		return err
	}
	for key, v := range j.unsettled {
		if v.value == nil {
			err = data.Delete([]byte(key))
		} else {
			err = data.Put([]byte(key), v.value)
		}
		if err != nil {
			return err
		}
	}
	return tx.DeleteBucket(bucketOldJournal)
}

// takeOverBatch moves the first of the old keys, in order. So a route's meta comes before its events, and those before its keys.
func takeOverBatch(t *txn) {
	tx := t.data.Tx()
	old := tx.Bucket(bucketOldData)
	t.needsCheckpoint = true
	var moved []string
	cursor := old.Cursor()
	key, value := cursor.First()
	for ; key != nil && t.size < upgradeBatch; key, value = cursor.Next() {
		moved = append(moved, string(key))
		t.put("", string(key), bytes.Clone(value))
		addNewIndexes(t, old, parsePlace(string(key)), value)
	}
	if key == nil {
		t.check(tx.DeleteBucket(bucketOldData))
		return
	}
	for _, key := range moved {
		t.check(old.Delete([]byte(key)))
	}
}

// addNewIndexes makes the entries that format 1 lacks: those of failed events, and of large replies.
func addNewIndexes(t *txn, old *bolt.Bucket, at place, value []byte) {
	switch {
	case at.route == "" || at.route == recordsRoute:
	case at.part == event.DamagedStatus:
		r := t.route(at.route)
		rec, whole := decodeRecord(at.name, value)
		if !whole || !rec.State.Failed() {
			return
		}
		t.put(r.failedUnder(rec.KeyHash), rec.serial, present)
		if key, whole := decodeKey(old.Get([]byte(string(r.keys.table) + string(rec.KeyHash[:])))); whole {
			holder := event.DecodeHolder(key.holder)
			rec.Superseded = holder.Delivered && holder.Serial != rec.serial
			r.save(rec)
		}
	case at.kind == keysTable:
		if key, whole := decodeKey(value); whole {
			t.route(at.route).keys.countReply(at.name, key)
		}
	}
}
