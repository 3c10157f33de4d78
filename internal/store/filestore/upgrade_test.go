package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// downgrade rewrites a closed file as format 1. The files that format 1 really wrote are in the acceptance tests.
func downgrade(t *testing.T, path string) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		old, _ := tx.CreateBucket(bucketOldData)
		_, _ = tx.CreateBucket(bucketOldJournal)
		err := tx.Bucket(bucketData).ForEach(func(key, sealed []byte) error {
			value, _ := unseal(key, sealed)
			if bytes.Contains(key, []byte("\x00ifailed/")) || bytes.Contains(key, []byte("\x00i"+repliesLine)) {
				return nil
			}
			return old.Put(key, regexp.MustCompile(`"reply_bytes":\d+,`).ReplaceAll(value, nil))
		})
		info := tx.Bucket(bucketInfo)
		return errors.Join(err, tx.DeleteBucket(bucketData), tx.DeleteBucket(bucketJournal), info.Delete(keyCensus), info.Put(keyFormat, []byte("1")))
	}))
	require.NoError(t, db.Close())
}

func TestAnUpgradeGoesOnAfterACrashAndAddsTheNewIndexes(t *testing.T) {
	o, limits := Options{Path: filepath.Join(t.TempDir(), "events.db")}, roomy
	limits.ReplyBytes = 1 << 20
	s, err := open(o, 0, time.Hour)
	require.NoError(t, err)
	apply := func(next event.Transition, reply *event.Reply) {
		c := store.NewChange(next, time.Hour)
		c.Reply = reply
		_, err := s.Apply(t.Context(), limits, c)
		require.NoError(t, err)
	}
	var large []*event.Event
	for i := range 5 {
		large = append(large, admit(t, s, newEvent(fmt.Sprint(i), upgradeBatch/20)))
	}
	dead := admit(t, s, newEvent("dead", 1))
	apply(event.Quarantine(*dead, time.Now()), nil)
	apply(event.Deliver(*admit(t, s, newEvent("replied", 1))), &event.Reply{Status: 200, Body: make([]byte, 5000)})
	before, err := s.Stats(t.Context(), "r")
	require.NoError(t, err)
	require.NoError(t, s.Close())
	downgrade(t, o.Path)

	crashing := &database{path: o.Path, now: time.Now}
	crashing.bolt, err = bolt.Open(o.Path, 0o600, &bolt.Options{NoFreelistSync: true})
	require.NoError(t, err)
	require.NoError(t, errors.Join(crashing.bolt.Update(createBuckets), crashing.transact(0, takeOverBatch), crashing.close()))

	s, err = Open(o)
	require.NoError(t, err)
	defer s.Close()
	require.Equal(t, store.Damage{Path: o.Path}, s.Damage())
	after, err := s.Stats(t.Context(), "r")
	require.NoError(t, err)
	require.GreaterOrEqual(t, after.OldestUnpaused, before.OldestUnpaused)
	after.OldestDue, after.OldestUnpaused = before.OldestDue, before.OldestUnpaused
	require.Equal(t, before, after)
	for _, want := range large {
		got, err := s.Get(t.Context(), want.ID)
		require.NoError(t, err)
		require.True(t, got.Damage == 0 && bytes.Equal(want.Body, got.Body))
	}
	apply(event.Deliver(*admit(t, s, newEvent("dead", 1))), nil)
	dead, err = s.Get(t.Context(), dead.ID)
	require.NoError(t, err)
	require.True(t, dead.Superseded)
}
