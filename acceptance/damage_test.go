package acceptance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	kit "github.com/hookguard/hookguard/internal/testkit"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func dataFile(c *kit.Caddy, name string) string {
	return filepath.Join(c.Dir, "data", "caddy", "hookguard", name)
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(file), 0o600))
}

// flipIn changes one bit of a text, wherever the file has it.
func flipIn(text string) func([]byte) []byte {
	return func(file []byte) []byte {
		flipped := []byte(text)
		flipped[len(flipped)/2] ^= 1
		return bytes.ReplaceAll(file, []byte(text), flipped)
	}
}

func awaitAlert(t *testing.T, ch *kit.Upstream, pattern string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	kit.Eventually(t, "an alert matches "+pattern, func() bool {
		return slices.ContainsFunc(ch.Hits(), func(hit kit.Hit) bool { return wanted.MatchString(hit.Body) })
	})
}

func inJournal(t *testing.T, path, text string) (found bool) {
	inFile(t, path, func(tx *bolt.Tx) {
		journal := tx.Bucket([]byte("journal-2"))
		require.NoError(t, journal.ForEachBucket(func(entry []byte) error {
			found = found || bytes.Contains(journal.Bucket(entry).Get([]byte("changes")), []byte(text))
			return nil
		}))
	})
	return found
}

// awaitCheckpoint waits until all events have left the file's journal for their places.
func awaitCheckpoint(t *testing.T, c *kit.Caddy) {
	snapshot := filepath.Join(t.TempDir(), "events.db")
	read := func() []byte {
		file, err := os.ReadFile(dataFile(c, "events.db"))
		require.NoError(t, err)
		return file
	}
	kit.Eventually(t, "no event is in the journal", func() bool {
		// Caddy has the file locked, and a copy is whole only if nothing was written meanwhile.
		file := read()
		require.NoError(t, os.WriteFile(snapshot, file, 0o600))
		return bytes.Equal(file, read()) && !inJournal(t, snapshot, "webhookId")
	})
}

// damageSite has the usual route, and a site that has nothing to do with hookguard.
func damageSite(store kit.Store, up, ch *kit.Upstream) kit.Config {
	store.Line += "alert webhook http://" + ch.Addr
	settings := config(store, up)
	settings.Site += "respond /other fine\n"
	return settings
}

func TestOneDamagedRecordIsADeadLetter(t *testing.T) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up, ch := kit.StartUpstream(t), kit.StartUpstream(t)
		c := kit.StartCaddy(t, damageSite(store, up, ch))
		command(t, c, 0, "pause", route)
		const body = `{"webhookId":"victim","amount":100}`
		victim := c.Post(hook, body).Ack(t).ID
		others := enqueue(t, c, 5)
		if store.Redis != nil {
			require.NoError(t, store.Redis.Client().HSet(t.Context(), "hookguard:{n8n}:e:"+strings.TrimPrefix(victim, "n8n_"), "envelope", "junk").Err())
		} else {
			awaitCheckpoint(t, c)
			c.Kill()
			rewrite(t, dataFile(c, "events.db"), flipIn(`"amount":100`))
			c.Start()
		}
		command(t, c, 0, "resume", route)
		c.AwaitIdle(route)
		up.WantEachOnce(others...)

		assert.Equal(t, "corrupt", c.AwaitState(victim, "dead").Cause)
		awaitAlert(t, ch, `"cause":"corrupt".*`+victim)
		assert.Regexp(t, `Damaged +(request|body)`, command(t, c, 0, "show", victim))
		wantProblem(t, c.Replay(victim), http.StatusConflict, "damaged")
		command(t, c, 0, "discard", victim)
		require.True(t, c.Post(hook, body).OK())
		assert.Equal(t, body, up.AwaitHits(6)[5].Body, "its sender can send it again")
	})
}

func TestAnEventThatRedisHasLostCanBeSentAgain(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]struct{ command, resend string }{
		"overwritten": {"SET %s junk", "conflict"}, "evicted": {"DEL %s", "conflict"}, "another body": {"HSET %s body junk", "delivered"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, up := kit.StartRedis(t), kit.StartUpstream(t)
			c := guard(t, redis.Store(), up, "on_conflict duplicate", longWait)
			command(t, c, 0, "pause", route)
			victim := c.Post(hook, kit.Payload("victim")).Ack(t).ID
			bodies := append(enqueue(t, c, 3), kit.Payload("victim"))
			var args []any
			for word := range strings.FieldsSeq(fmt.Sprintf(damage.command, "hookguard:{n8n}:e:"+strings.TrimPrefix(victim, "n8n_"))) {
				args = append(args, word)
			}
			require.NoError(t, redis.Client().Do(t.Context(), args...).Err())
			assert.Len(t, c.Events(route, "pending"), 4)
			command(t, c, 0, "resume", route)
			assert.Equal(t, "corrupt", c.AwaitState(victim, "dead").Cause)
			command(t, c, 0, "discard", victim)

			require.Equal(t, damage.resend, c.Post(hook, kit.Payload("victim")).Status())
			command(t, c, 0, "replay", "--cause", "conflict")
			c.AwaitIdle(route)
			require.Equal(t, "duplicate", c.Post(hook, kit.Payload("victim")).Status())
			up.WantEachOnce(bodies...)
		})
	}
}

// inFile runs a read-only transaction on a store's file that no Caddy has open.
func inFile(t *testing.T, path string, read func(*bolt.Tx)) {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		read(tx)
		return nil
	}))
}

// Each damage kills Caddy, and returns its change of the file. It adds any events that it sends to bodies.
var fileDamage = map[string]func(_ *testing.T, _ *kit.Caddy, bodies *[]string) func([]byte) []byte{
	"cut": func(_ *testing.T, c *kit.Caddy, _ *[]string) func([]byte) []byte {
		c.Kill()
		return func(file []byte) []byte { return file[:len(bytes.TrimRight(file, "\x00"))*9/10] }
	},
	"the top page zeroed": func(t *testing.T, c *kit.Caddy, _ *[]string) func([]byte) []byte {
		awaitCheckpoint(t, c)
		c.Kill()
		var page int
		inFile(t, dataFile(c, "events.db"), func(tx *bolt.Tx) { page = int(tx.Bucket([]byte("data-2")).Root()) })
		return func(file []byte) []byte {
			clear(file[page*os.Getpagesize():][:os.Getpagesize()])
			return file
		}
	},
	"a bit in the journal": func(t *testing.T, c *kit.Caddy, bodies *[]string) func([]byte) []byte {
		// The journal is emptied every two seconds, which may fall between an event and the kill.
		for ; ; c.Start() {
			last := kit.Payload(fmt.Sprint("last-", len(*bodies)))
			*bodies = append(*bodies, last)
			c.Post(hook, last).Want(t, http.StatusAccepted, "queued")
			c.Kill()
			if inJournal(t, dataFile(c, "events.db"), last) {
				return flipIn(last)
			}
		}
	},
}

func TestADamagedFileStopsNoOtherSiteAndIsSalvaged(t *testing.T) {
	t.Parallel()
	for name, strike := range fileDamage {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up, ch := kit.StartUpstream(t), kit.StartUpstream(t)
			c := kit.StartCaddy(t, damageSite(kit.Store{}, up, ch))
			command(t, c, 0, "pause", route)
			bodies := enqueue(t, c, 300)
			damage := strike(t, c, &bodies)
			path := dataFile(c, "events.db")
			rewrite(t, path, damage)
			c.Start()

			assert.Equal(t, "fine", c.Post("/other", "").Body)
			awaitAlert(t, ch, `"cause":"store_damaged".*`+regexp.QuoteMeta(path))
			wantRefused(t, c.Post(hook, kit.Payload("new")))
			assert.Regexp(t, `failing +file .* is damaged: .*\n +Fix: .*salvage`, command(t, c, 2, "doctor", "--quiet"))

			stdout, _, _ := c.Run("hookguard", "salvage", "--json")
			var report struct {
				Damage    []string
				Uncounted bool
				Routes    []salvagedRoute
			}
			require.NoError(t, json.Unmarshal([]byte(stdout), &report))
			require.NotEmpty(t, report.Damage)
			saved := report.Routes[slices.IndexFunc(report.Routes, func(r salvagedRoute) bool { return r.Name == route })]
			t.Logf("%d whole, %d damaged, %d missing, uncounted: %t", saved.Whole, len(saved.Damaged), saved.Missing, report.Uncounted)
			require.True(t, report.Uncounted || saved.Whole+len(saved.Damaged)+saved.Missing == len(bodies))

			require.NoError(t, os.Rename(path+".salvaged", path))
			c.Reload()
			command(t, c, 0, "resume", route)
			c.AwaitIdle(route)
			up.WantHits(saved.Whole)
			c.Admin(http.MethodPost, "/hookguard/events/replay?cause=corrupt", "")
			c.AwaitIdle(route)
			replayable := slices.DeleteFunc(saved.Damaged, func(e salvagedEvent) bool { return !e.Replayable })
			require.True(t, name == "cut" || saved.Whole+len(replayable) >= 300)
			for _, hit := range up.WantHits(saved.Whole + len(replayable)) {
				i := slices.Index(bodies, hit.Body)
				require.GreaterOrEqual(t, i, 0, "%q is damaged, or came twice", hit.Body)
				bodies[i] = "delivered"
			}
		})
	}
}

type salvagedRoute struct {
	Name           string
	Whole, Missing int
	Damaged        []salvagedEvent
}

type salvagedEvent struct{ Replayable bool }
