package filestore

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

// Whatever lies in the journal and whatever in the data bucket, the tables must read as plain maps would.
func TestTablesAgreeWithMapsAcrossCheckpointsFailuresAndRestarts(t *testing.T) {
	random, o := rand.New(rand.NewPCG(1, 1)), Options{Path: filepath.Join(t.TempDir(), "events.db")}
	s, err := open(o, 2000, time.Hour)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	tables := []table{"t\x00a", "t\x00b", "t\x00c"}
	model := map[table]map[string]string{"t\x00a": {}, "t\x00b": {}, "t\x00c": {}}
	anyKey := func() string { return fmt.Sprintf("%02d", random.IntN(30)) }

	for step := range 600 {
		in, fails, clears := tables[random.IntN(len(tables))], random.IntN(10) == 0, random.IntN(100) == 0
		changed := maps.Clone(model[in])
		_, err := update(t.Context(), s, func(tx *txn) (int, error) {
			if clears {
				tx.clear()
				clear(changed)
			}
			for range random.IntN(8) {
				key := anyKey()
				if first, ok := tx.first(in); ok && random.IntN(3) == 0 {
					key = first
				}
				if size := random.IntN(6); size < 3 {
					changed[key] = fmt.Sprintf("%0*d", 100, step)[100-size*50:]
					if tx.get(in, key) == nil {
						tx.add(in, key, []byte(changed[key]))
					} else {
						tx.put(in, key, []byte(changed[key]))
					}
				} else {
					delete(changed, key)
					tx.delete(in, key)
				}
			}
			if fails {
				tx.check(errors.New("the disk is full"))
			}
			return 0, nil
		})
		require.Equal(t, fails, err != nil, err)
		if !fails {
			for _, other := range tables {
				if clears {
					clear(model[other])
				}
			}
			model[in] = changed
		}
		if random.IntN(20) == 0 {
			require.NoError(t, s.Close())
			s, err = open(o, 2000, time.Hour)
			require.NoError(t, err)
		}

		_, err = view(t.Context(), s, func(tx *txn) (int, error) {
			for _, in := range tables {
				keys, bound := slices.Sorted(maps.Keys(model[in])), anyKey()
				cut, stored := slices.BinarySearch(keys, bound)
				below := slices.Clone(keys[:cut])
				slices.Reverse(below)
				assert.Equal(t, fmt.Sprint(keys, keys[cut:], below, stored, model[in][bound]), fmt.Sprint(
					slices.Collect(tx.ascend(in, "")), slices.Collect(tx.ascend(in, bound)), slices.Collect(tx.descend(in, bound)),
					tx.get(in, bound) != nil, string(tx.get(in, bound))), "step %d, table %s, bound %s", step, in, bound)
			}
			return 0, nil
		})
		require.NoError(t, err)
		require.False(t, t.Failed())
	}
}

func TestAnIdleJournalIsEmptied(t *testing.T) {
	s, err := open(Options{Path: filepath.Join(t.TempDir(), "events.db")}, maxJournalBytes, time.Millisecond)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, s.Register(t.Context(), "r"))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.NoError(t, s.loop.db.bolt.View(func(tx *bolt.Tx) error {
			assert.Equal(t, []int{0, 1}, []int{tx.Bucket(bucketJournal).Stats().KeyN, tx.Bucket(bucketData).Stats().KeyN})
			return nil
		}))
	}, 10*time.Second, time.Millisecond)
}

func TestACutOffEntryIsCorrupt(t *testing.T) {
	entry := change{key: "r\x00key", value: []byte("value")}.appendTo(nil)
	for length := range entry {
		_, _, err := cutChange(entry[:length])
		require.ErrorIs(t, err, errCorruptJournal, length)
	}
}
