package filestore

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/storetest"
)

func open(t *testing.T, now func() time.Time) *Store {
	s, err := Open(Options{Path: filepath.Join(t.TempDir(), "new", "events.db"), Now: now})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T, now func() time.Time) store.Store { return open(t, now) })
}

func TestTheFileIsPrivateAndLocked(t *testing.T) {
	path := open(t, nil).db.Path()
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
	require.NoError(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketInfo).Put(keyFormat, []byte("99")) }))
	require.NoError(t, s.Close())
	_, err = Open(o)
	require.ErrorIs(t, err, store.NewerFormatError(99))
}

func TestExpiredKeysGiveTheirSpaceBack(t *testing.T) {
	s := open(t, nil)
	_, err := update(t.Context(), s, func(tx *txn) (int, error) {
		for i := range maxSweep + 1 {
			tx.route("r").hold(idempotency.Sum(strconv.Itoa(i)), make([]byte, 100), tx.now)
		}
		return 0, nil
	})
	require.NoError(t, err)
	for _, next := range []time.Duration{0, store.Never} {
		batch, err := s.Lease(t.Context(), store.Limits{}, store.Want{Route: "r"})
		require.NoError(t, err)
		require.Equal(t, next, batch.Next)
	}
	left, err := view(s, func(tx *txn) (int, error) {
		return tx.route("r").slots.Stats().KeyN + tx.route("r").index.Stats().KeyN, nil
	})
	require.NoError(t, err)
	require.Zero(t, left)
}
