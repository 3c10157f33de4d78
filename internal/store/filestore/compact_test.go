package filestore

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

func TestCompactionUnderWritesKeepsAllButWhatWasDeleted(t *testing.T) {
	s, err := Open(Options{Path: filepath.Join(t.TempDir(), "events.db")})
	require.NoError(t, err)
	ctx, limits := t.Context(), store.Limits{}.Unbounded()
	admit := func(key string, body []byte) *event.Event {
		ev := event.New(event.NewID("r", time.Now()), event.NewToken(), event.Envelope{Key: key}, body, idempotency.Sum(key), false)
		_, err := s.Admit(ctx, limits, store.Admission{Event: ev})
		assert.NoError(t, err)
		return ev
	}
	var kept []*event.Event
	for i := range 10 {
		kept = append(kept, admit(fmt.Sprint("large", i), make([]byte, compactStep/3)))
	}
	gone := admit("gone", bytes.Repeat([]byte("deleted-marker"), 3<<20))
	require.NoError(t, s.Drop(ctx, gone.ID, gone.Token))

	var (
		writer  sync.WaitGroup
		stopped atomic.Bool
	)
	writer.Go(func() {
		for i := 0; !stopped.Load(); i++ {
			if ev := admit(fmt.Sprint(i), []byte("body")); i%2 == 0 {
				assert.NoError(t, s.Drop(ctx, ev.ID, ev.Token))
			} else {
				kept = append(kept, ev)
			}
		}
	})
	done, err := s.Compact(ctx)
	stopped.Store(true)
	writer.Wait()
	require.NoError(t, err)
	assert.Less(t, done[0].BytesAfter, done[0].BytesBefore)
	_, err = Open(Options{Path: done[0].Name})
	require.ErrorContains(t, err, "locked by another process")

	require.NoError(t, s.Close())
	data, err := os.ReadFile(done[0].Name)
	require.NoError(t, err)
	assert.False(t, bytes.Contains(data, []byte("deleted-marker")))
	s, err = Open(Options{Path: done[0].Name})
	require.NoError(t, err)
	defer s.Close()
	assert.Equal(t, store.Damage{Path: done[0].Name}, s.Damage())
	stats, err := s.Stats(ctx, "r")
	require.NoError(t, err)
	assert.EqualValues(t, len(kept), stats.States[event.Pending])
	for _, ev := range kept {
		stored, err := s.Get(ctx, ev.ID)
		require.NoError(t, err)
		require.True(t, bytes.Equal(ev.Body, stored.Body))
	}
}
