package filestore

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/storetest"
)

// openNew leaves checkpoints to the journal's size alone.
func openNew(t *testing.T, now func() time.Time, journalBytes int) *Store {
	s, err := open(Options{Path: filepath.Join(t.TempDir(), "new", "events.db"), Now: now}, journalBytes, time.Hour)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestConformance(t *testing.T) {
	for name, journalBytes := range map[string]int{"journal": maxJournalBytes, "checkpoints": 0, "both": 3000} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T, now func() time.Time) store.Store { return openNew(t, now, journalBytes) })
		})
	}
}

func TestTheFileIsPrivateAndLocked(t *testing.T) {
	path := openNew(t, nil, 0).loop.db.path
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	_, err = Open(Options{Path: path})
	require.ErrorContains(t, err, "locked by another process")
}

func TestANewerFormatIsRefused(t *testing.T) {
	o := Options{Path: filepath.Join(t.TempDir(), "events.db")}
	s, err := Open(o)
	require.NoError(t, err)
	require.NoError(t, s.loop.db.bolt.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketInfo).Put(keyFormat, []byte("99")) }))
	require.NoError(t, s.Close())
	_, err = Open(o)
	require.ErrorIs(t, err, store.NewerFormatError(99))
}

func TestExpiredKeysGiveTheirSpaceBack(t *testing.T) {
	s := openNew(t, nil, 0)
	_, err := update(t.Context(), s, func(tx *txn) (int, error) {
		for i := range maxSweep + 1 {
			tx.route("r").keys.hold(idempotency.Sum(strconv.Itoa(i)), strings.Repeat("x", 100), tx.now)
		}
		return 0, nil
	})
	require.NoError(t, err)
	for _, next := range []time.Duration{0, event.Never} {
		batch, err := s.Lease(t.Context(), store.Limits{}, store.Want{Route: "r"})
		require.NoError(t, err)
		require.Equal(t, next, batch.Next)
	}
	require.NoError(t, s.loop.db.bolt.View(func(tx *bolt.Tx) error {
		require.Equal(t, 1, tx.Bucket(bucketData).Stats().KeyN, "only the route's meta is left")
		return nil
	}))
}
