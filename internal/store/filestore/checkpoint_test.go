package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/idempotency"
)

var someKeys = tableOf("r", keysTable)

// placed counts what the data bucket has, and what the journal has.
func placed(t *testing.T, s *Store) (inData, journalBytes int) {
	require.NoError(t, s.loop.alone(t.Context(), func(d *database) error {
		journalBytes = d.journal.bytes
		return d.bolt.View(func(tx *bolt.Tx) error {
			inData = tx.Bucket(bucketData).Stats().KeyN
			return nil
		})
	}))
	return inData, journalBytes
}

func TestACheckpointLeavesNewKeysToLaterCommits(t *testing.T) {
	s := openNew(t, nil, maxJournalBytes)
	put := func(in table, count, size int) {
		_, err := update(t.Context(), s, func(tx *txn) (int, error) {
			for i := range count {
				tx.put(in, fmt.Sprint(i), make([]byte, size))
			}
			return 0, nil
		})
		require.NoError(t, err)
	}
	want := func(inData int, journalEmpty bool) {
		t.Helper()
		keys, bytes := placed(t, s)
		require.Equal(t, []any{inData, journalEmpty}, []any{keys, bytes == 0})
	}
	put(someKeys, 5*settleStep, 1)
	require.NoError(t, s.loop.alone(t.Context(), (*database).shortenJournal))
	want(0, false)
	put("t\x00", 1, 1)
	want(settleStep, false)
	require.NoError(t, s.loop.alone(t.Context(), (*database).shortenJournal))
	want(5*settleStep+1, true)

	put(someKeys, 10*settleStep, 1)
	require.NoError(t, s.loop.alone(t.Context(), (*database).checkpoint))
	want(10*settleStep+1, true)
	put("u\x00", 1, maxCommitBytes)
	want(10*settleStep+2, true)
}

func TestTheJournalNeedsNoRunOfFreePages(t *testing.T) {
	s := openNew(t, nil, maxJournalBytes)
	_, err := update(t.Context(), s, func(tx *txn) (int, error) {
		for i := range 1000 {
			tx.put(someKeys, fmt.Sprint(i), bytes.Repeat([]byte{byte(i)}, 150))
		}
		return 0, nil
	})
	require.NoError(t, err)
	require.NoError(t, s.loop.alone(t.Context(), (*database).shortenJournal))
	var (
		pages        bolt.BucketStats
		kept, stored *journal
	)
	require.NoError(t, s.loop.alone(t.Context(), func(d *database) error {
		return d.bolt.View(func(tx *bolt.Tx) (err error) {
			pages, kept = tx.Bucket(bucketJournal).Stats(), d.journal
			stored, err = readJournal(tx)
			return err
		})
	}))
	require.Zero(t, pages.LeafOverflowN)
	require.Len(t, stored.values, 1000)
	for key, v := range stored.values {
		require.Equal(t, kept.values[key].value, v.value)
	}
}

func TestAKeyIsNotCarriedPastAnOutdatedHolder(t *testing.T) {
	s := openNew(t, nil, maxJournalBytes)
	hold := func(holder string, expires time.Time) {
		_, err := update(t.Context(), s, func(tx *txn) (int, error) {
			for i := range 2 * settleStep {
				tx.route("r").keys.hold(idempotency.Sum(fmt.Sprint(i)), holder, expires)
			}
			return 0, nil
		})
		require.NoError(t, err)
	}
	hold("unfinished", time.Time{})
	require.NoError(t, s.loop.alone(t.Context(), (*database).checkpoint))
	for _, holder := range []string{"delivered", "replayed"} {
		hold(holder, time.Now().Add(time.Hour))
		require.NoError(t, s.loop.alone(t.Context(), (*database).shortenJournal))
		_, journalBytes := placed(t, s)
		require.Zero(t, journalBytes, holder)
	}
}

func TestCarriedKeysSurviveChangesFailuresAndRestarts(t *testing.T) {
	random, o := rand.New(rand.NewPCG(2, 2)), Options{Path: filepath.Join(t.TempDir(), "events.db")}
	s, err := open(o, 30_000, time.Hour)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	model, carrying := map[string]string{}, 0
	for step := range 150 {
		changed, fails := maps.Clone(model), random.IntN(15) == 0
		_, err := update(t.Context(), s, func(tx *txn) (int, error) {
			carrying += min(len(tx.journal.carried), 1)
			for range random.IntN(300) {
				switch key, value := fmt.Sprint(random.IntN(600)), timed(time.Unix(0, 0), fmt.Sprint(step)); {
				case random.IntN(3) == 0:
					delete(changed, key)
					tx.delete(someKeys, key)
				case changed[key] == "":
					changed[key] = value
					tx.add(someKeys, key, []byte(value))
				default:
					changed[key] = value
					tx.put(someKeys, key, []byte(value))
				}
			}
			if fails {
				tx.check(errors.New("the disk is full"))
			}
			return 0, nil
		})
		if require.Equal(t, fails, err != nil, err); !fails {
			model = changed
		}
		if random.IntN(12) == 0 {
			require.NoError(t, s.Close())
			s, err = open(o, 30_000, time.Hour)
			require.NoError(t, err)
			require.Nil(t, s.Damage().Unusable)
		}
		stored, err := view(t.Context(), s, func(tx *txn) (map[string]string, error) {
			all := map[string]string{}
			for _, key := range slices.Collect(tx.ascend(someKeys, "")) {
				all[key] = string(tx.get(someKeys, key))
			}
			return all, nil
		})
		require.NoError(t, err)
		require.Equal(t, model, stored, "step %d", step)
	}
	require.Greater(t, carrying, 30)
}

// Damage can leave an index entry behind, which is then added again.
func TestAKeyThatIsAddedTwiceIsCountedOnce(t *testing.T) {
	s := openNew(t, nil, 0)
	for range 2 {
		_, err := update(t.Context(), s, func(tx *txn) (int, error) {
			tx.add("t\x00", "left behind", present)
			return 0, nil
		})
		require.NoError(t, err)
	}
	found, err := inspect(s.loop.db.file)
	require.NoError(t, err)
	require.Nil(t, found.Unusable)
}
