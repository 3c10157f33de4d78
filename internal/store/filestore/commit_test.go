package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hookguard/hookguard/internal/store"
)

func TestAPanicFailsOnlyItsOwnCall(t *testing.T) {
	s := openNew(t, nil, maxJournalBytes)
	write := func(key string, panics bool) *call {
		return &call{ctx: t.Context(), done: make(chan error, 1), write: func(tx *txn) {
			tx.put("t\x00", key, present)
			if panics {
				panic("a bug")
			}
		}}
	}
	group := []*call{write("before", false), write("panics", true), write("after", false)}
	require.NoError(t, s.loop.alone(t.Context(), func(*database) error {
		s.loop.serve(group)
		return nil
	}))
	require.NoError(t, errors.Join(<-group[0].done, <-group[2].done))
	require.ErrorContains(t, <-group[1].done, "a bug")

	_, err := view(t.Context(), s, func(*txn) (int, error) { panic("in a read") })
	require.ErrorContains(t, err, "in a read")
	keys, err := view(t.Context(), s, func(tx *txn) ([]string, error) { return slices.Collect(tx.ascend("t\x00", "")), nil })
	require.NoError(t, err)
	require.Equal(t, []string{"after", "before"}, keys)
}

// The null device takes every write and refuses an fsync, so only a commit that asks for one can fail.
func TestNothingIsAcknowledgedWithoutAnFsync(t *testing.T) {
	for name, journalBytes := range map[string]int{"journal": maxJournalBytes, "checkpoint": 0} {
		t.Run(name, func(t *testing.T) {
			s := openNew(t, nil, journalBytes)
			require.NoError(t, s.loop.db.file.Truncate(1<<20)) // growing the file has an fsync of its own
			null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
			require.NoError(t, err)
			defer null.Close()
			refusal := errors.Unwrap(null.Sync())
			require.Error(t, refusal)
			require.NoError(t, unix.Dup2(int(null.Fd()), int(s.loop.db.file.Fd())))
			_, err = s.Admit(t.Context(), roomy, store.Admission{Event: newEvent("k", 1)})
			require.ErrorIs(t, err, refusal)
		})
	}
}

func TestAWipeLeavesNoByteOfWhatWasDeleted(t *testing.T) {
	s := openNew(t, nil, 50_000)
	kept := admit(t, s, newEvent("kept", 1000))
	for i := range 30 {
		e := admit(t, s, newEvent(fmt.Sprint("gone", i), i*50))
		require.NoError(t, s.Drop(t.Context(), e.ID, e.Token))
	}
	holds := func(text string) bool {
		file, err := os.ReadFile(s.loop.db.path)
		require.NoError(t, err)
		return bytes.Contains(file, []byte(text))
	}
	require.True(t, holds("of gone"))
	require.NoError(t, s.Wipe(t.Context()))
	require.False(t, holds("of gone"))
	got, err := s.Get(t.Context(), kept.ID)
	require.NoError(t, err)
	require.Equal(t, kept.Body, got.Body)

	require.NoError(t, errors.Join(s.Clear(t.Context()), s.Wipe(t.Context())))
	require.False(t, holds("of kept"))
	found, err := inspect(s.loop.db.file)
	require.NoError(t, err)
	require.Nil(t, found.Unusable)
}

func TestAFileThatBboltCompactedCanBeWiped(t *testing.T) {
	original, o := openNew(t, nil, 0), Options{Path: filepath.Join(t.TempDir(), "compact.db")}
	admit(t, original, newEvent("k", 1000))
	compact, err := bolt.Open(o.Path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(bolt.Compact(compact, original.loop.db.bolt, 0), compact.Close()))
	for range 2 {
		s, err := Open(o)
		require.NoError(t, err)
		require.NoError(t, errors.Join(s.Wipe(t.Context()), s.Close()))
	}
}

func TestAReadThatPanicsFailsNoOther(t *testing.T) {
	s, ran := openNew(t, nil, maxJournalBytes), 0
	var group []*call
	for _, read := range []func(*txn){func(*txn) { ran++ }, func(*txn) { panic("a bug") }, func(*txn) { ran++ }} {
		group = append(group, &call{ctx: t.Context(), done: make(chan error, 1), read: read})
	}
	require.NoError(t, s.loop.alone(t.Context(), func(*database) error {
		s.loop.serve(group)
		return nil
	}))
	require.NoError(t, errors.Join(<-group[0].done, <-group[2].done))
	require.ErrorContains(t, <-group[1].done, "a bug")
	require.Equal(t, 2, ran)
}
