package filestore

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/storetest"
)

type damager struct {
	*testing.T
	*Store
}

// flip changes one bit of a stored value behind the store's back.
func (d damager) flip(key string) {
	require.NoError(d, d.loop.alone(d.Context(), func(db *database) error {
		return db.bolt.Update(func(tx *bolt.Tx) error {
			value := bytes.Clone(tx.Bucket(bucketData).Get([]byte(key)))
			value[0] ^= 1
			return tx.Bucket(bucketData).Put([]byte(key), value)
		})
	}))
}

func (d damager) DamagePart(id event.ID, part event.Damage) {
	key := string(tablesOf(id.Route()).bodies) + id.Serial()
	for suffix, named := range suffixParts {
		if named == part {
			key = string(tablesOf(id.Route()).events) + id.Serial() + suffix
		}
	}
	d.flip(key)
}

func (d damager) DamageKey(route string, key idempotency.Digest) {
	d.flip(string(tableOf(route, keysTable)) + string(key[:]))
}

func TestDamagedRecords(t *testing.T) {
	storetest.RunDamage(t, func(t *testing.T, now func() time.Time) (store.Store, storetest.Damager) {
		s := openNew(t, now, 0)
		return s, damager{t, s}
	})
}

var roomy = store.Limits{Lease: time.Minute, MaxPending: 1000, MaxBytes: 1 << 30, Concurrency: 1000, History: 5, HistoryBytes: 1 << 30}

func newEvent(key string, size int) *event.Event {
	now := time.Now().UTC().Truncate(time.Microsecond)
	envelope := event.Envelope{ReceivedAt: now, Key: key, Request: event.Request{Header: http.Header{"Authorization": {"secret of " + key}}}}
	return event.New(event.NewID("r", now), event.NewToken(), envelope, bytes.Repeat([]byte("body of "+key), size), idempotency.Sum(key), false)
}

func admit(t *testing.T, s *Store, e *event.Event) *event.Event {
	_, err := s.Admit(t.Context(), roomy, store.Admission{Event: e})
	require.NoError(t, err)
	return e
}

// sample is a file as a crash leaves it: with free pages, and part of its events in the journal.
type sample struct {
	bytes              []byte
	waiting, delivered []*event.Event
}

func newSample(t *testing.T) (f sample) {
	s := openNew(t, nil, maxJournalBytes)
	for i := range 70 {
		e := admit(t, s, newEvent(fmt.Sprint(i), 1+i*i%700))
		if i%5 == 0 {
			_, err := s.Apply(t.Context(), roomy, store.NewChange(event.Deliver(*e), time.Hour))
			require.NoError(t, err)
			f.delivered = append(f.delivered, e)
		} else {
			f.waiting = append(f.waiting, e)
		}
		if i%20 == 19 {
			require.NoError(t, s.loop.alone(t.Context(), (*database).checkpoint))
		}
	}
	require.NoError(t, s.loop.db.bolt.View(func(tx *bolt.Tx) (err error) {
		f.bytes, err = os.ReadFile(s.loop.db.path)
		f.bytes = f.bytes[:tx.Size()]
		return err
	}))
	return f
}

// check opens damaged bytes, and salvages them if it must. It returns how many events are whole afterwards.
func (f sample) check(t *testing.T, what string, damaged []byte) (whole int) {
	path := filepath.Join(t.TempDir(), "events.db")
	require.NoError(t, os.WriteFile(path, damaged, 0o600))
	s, err := Open(Options{Path: path})
	require.NoError(t, err, what)
	defer func() { require.NoError(t, s.Close()) }()
	named, mayVanish := s.Damage().Events, 0
	if unusable := s.Damage().Unusable; unusable != nil {
		_, err := s.Admit(t.Context(), roomy, store.Admission{Event: newEvent("refused", 1)})
		require.ErrorContains(t, err, path+" is damaged", what)
		report, err := Salvage(t.Context(), path, path+".new")
		require.NoError(t, err, what)
		require.NotEmpty(t, report.Damage, what)
		named, mayVanish = admitted(report)
		require.NoError(t, os.Rename(path+".new", path))
		require.NoError(t, s.Reopen(t.Context()))
		require.Equal(t, store.Damage{Path: path}, s.Damage(), what)
	}

	for _, want := range f.waiting {
		got, err := s.Get(t.Context(), want.ID)
		if errors.Is(err, store.ErrNotFound) {
			mayVanish--
			require.GreaterOrEqual(t, mayVanish, 0, "%s: event %s vanished with no word", what, want.Key)
			continue
		}
		require.NoError(t, err, what)
		if !got.Damage.Unsendable() {
			require.True(t, bytes.Equal(want.Body, got.Body) && reflect.DeepEqual(want.Envelope, got.Envelope), "%s: a damaged request passes for whole", what)
		}
		if got.State != event.Pending || got.Damage != 0 {
			require.Contains(t, named, want.ID, what)
			continue
		}
		holder, err := s.Holder(t.Context(), "r", want.KeyHash)
		require.NoError(t, err)
		require.NotNil(t, holder, "%s: event %s lost its key", what, want.Key)
		whole++
	}
	batch, err := s.Lease(t.Context(), roomy, store.Want{Route: "r", Token: "t", Jobs: store.PerTask{event.AttemptTask: 1000}})
	require.NoError(t, err, what)
	require.GreaterOrEqual(t, len(batch.Jobs), whole, what)
	for _, job := range batch.Jobs {
		// Those delivered in the journal are as after a crash, if that part of it is lost.
		i := slices.IndexFunc(f.delivered, func(e *event.Event) bool { return e.ID == job.Event.ID })
		require.True(t, i < 0 || i >= 60/5, "%s: a delivered event runs again", what)
	}
	return whole
}

// admitted returns the events that a report names as damaged, and how many more it says may be gone.
func admitted(report Salvaged) (named []event.ID, missing int) {
	for _, r := range report.Routes {
		for _, e := range r.Damaged {
			named = append(named, e.ID)
		}
		missing += *cmp.Or(r.Missing, new(math.MaxInt32))
	}
	if report.Uncounted {
		missing = math.MaxInt32
	}
	return named, missing
}

var flips = flag.Int("flips", 200, "how many single bits are flipped in the test of damage")

func TestDamageIsNoticedAndWhatIsWholeIsSalvaged(t *testing.T) {
	f, pageSize := newSample(t), os.Getpagesize()
	require.Equal(t, len(f.waiting), f.check(t, "no damage", f.bytes))
	t.Run("a flipped bit", func(t *testing.T) {
		t.Parallel()
		random := rand.New(rand.NewPCG(1, 1))
		for i := range *flips {
			// Two in three fall near the start of a page, where its structure is.
			at := random.IntN(len(f.bytes)/pageSize)*pageSize + random.IntN([]int{pageSize, 32, 200}[i%3])
			damaged := bytes.Clone(f.bytes)
			damaged[at] ^= 1 << random.IntN(8)
			f.check(t, fmt.Sprint("byte ", at), damaged)
		}
	})
	t.Run("a zeroed page", func(t *testing.T) {
		t.Parallel()
		var whole []int
		for at := 0; at < len(f.bytes); at += pageSize {
			damaged := bytes.Clone(f.bytes)
			clear(damaged[at:][:pageSize])
			whole = append(whole, f.check(t, fmt.Sprint("page ", at/pageSize), damaged))
		}
		slices.Sort(whole)
		require.Greater(t, whole[len(whole)/10], len(f.waiting)*2/3, "most pages cost only the events on them: %v", whole)
	})
	t.Run("a cut", func(t *testing.T) {
		t.Parallel()
		for length := 1; length < len(f.bytes); length += len(f.bytes) / 20 {
			f.check(t, fmt.Sprint("cut at ", length), f.bytes[:length])
		}
	})
}

func TestDamageToAnOpenFileEndsOnlyItsCalls(t *testing.T) {
	for name, damage := range map[string]func(*os.File) error{
		"emptied": func(f *os.File) error { return f.Truncate(0) },
		"cut":     func(f *os.File) error { return f.Truncate(int64(2 * os.Getpagesize())) },
		"zeroed": func(f *os.File) error {
			_, err := f.WriteAt(make([]byte, 1<<20), int64(2*os.Getpagesize()))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := openNew(t, nil, 0)
			e := admit(t, s, newEvent("k", 1000))
			require.NoError(t, damage(s.loop.db.file))
			_, err := s.Get(t.Context(), e.ID)
			require.ErrorContains(t, err, s.loop.db.path+" is damaged")
			require.ErrorAs(t, s.Register(t.Context(), "r"), new(*store.DamageError))
			_, err = Salvage(t.Context(), s.loop.db.path, s.loop.db.path+".new")
			require.NoError(t, err, "the lock is given back")
		})
	}
}

func TestAValueThatIsMarkedAsABucketIsDamage(t *testing.T) {
	f, pageSize := newSample(t), os.Getpagesize()
	const leafPage, firstFlags = 2, 16
	for at := 2 * pageSize; at < len(f.bytes); at += pageSize {
		if f.bytes[at+8] == leafPage {
			damaged := bytes.Clone(f.bytes)
			damaged[at+firstFlags] ^= 1
			f.check(t, fmt.Sprint("page ", at/pageSize), damaged)
		}
	}
}

func TestAnEmptiedFileIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events.db")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	s, err := Open(Options{Path: path})
	require.NoError(t, err)
	defer s.Close()
	require.Contains(t, s.Damage().Summary(), "it was empty")
	admit(t, s, newEvent("k", 1))
}

func TestSalvageHarmsNoFile(t *testing.T) {
	inUse, path := openNew(t, nil, 0).loop.db.path, filepath.Join(t.TempDir(), "events.db")
	require.NoError(t, os.WriteFile(path, []byte("junk"), 0o600))
	_, err := Salvage(t.Context(), inUse, path+".new")
	require.ErrorIs(t, err, ErrLocked)
	_, err = Salvage(t.Context(), path, inUse)
	require.ErrorContains(t, err, "exists")
	report, err := Salvage(t.Context(), path, path+".new")
	require.NoError(t, err)
	require.False(t, report.Complete())
}

func TestSalvageKeepsADeadLetterWhoseFormerKeyExpires(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events.db")
	s, err := Open(Options{Path: path})
	require.NoError(t, err)
	e := admit(t, s, event.AsConflict(*newEvent("k", 1), "other").Event)
	e.KeyHash = idempotency.Sum("k")
	replay := store.NewChange(event.Decide(*e, event.Decision{Action: event.Replay}), time.Hour)
	for _, c := range []store.Change{replay, store.NewChange(event.Quarantine(*replay.Event, time.Now()), time.Hour)} {
		_, err = s.Apply(t.Context(), roomy, c)
		require.NoError(t, err)
	}
	require.NoError(t, s.Close())
	report, err := Salvage(t.Context(), path, path+".new")
	require.NoError(t, err)
	require.True(t, report.Complete())
	require.Equal(t, 1, report.Routes[0].Whole)
}
