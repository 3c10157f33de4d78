package acceptance

import (
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func unpack(t *testing.T, format, name string) string {
	packed, err := os.Open(filepath.Join("testdata", format, name+".gz"))
	require.NoError(t, err)
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	require.NoError(t, err)
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// The fixtures were written by the releases whose file had that format, and must never be written again.
// Each holds a paused route with one event in each lasting state, named by its key, and a key of hookguard_seen.
// backup1 is the same data in format 1 of backups. Part of the file's data is still in its journal. The keys of finished events expire in December 2036.
func TestFormat1Opens(t *testing.T) { testFormatOpens(t, "format1") }
func TestFormat2Opens(t *testing.T) { testFormatOpens(t, "format2") }

// opener starts Caddy on a fixture's data, with the settings that it is given for its store.
type opener func(*testing.T, func(kit.Store) kit.Config) *kit.Caddy

// openers has one for each kind of store, and if the fixture has a backup, one that restores it into each.
func openers(format string) map[string]opener {
	all := map[string]opener{
		"file": func(t *testing.T, settings func(kit.Store) kit.Config) *kit.Caddy {
			return kit.StartCaddy(t, settings(kit.Store{Line: "store file " + unpack(t, format, "events.db")}))
		},
		"redis": func(t *testing.T, settings func(kit.Store) kit.Config) *kit.Caddy {
			return kit.StartCaddy(t, settings(kit.StartRedis(t, "--dir", filepath.Dir(unpack(t, format, "dump.rdb"))).Store()))
		},
	}
	if format == "format1" {
		return all
	}
	for name, newStore := range newStores {
		all["backup into "+name] = func(t *testing.T, settings func(kit.Store) kit.Config) *kit.Caddy {
			c := kit.StartCaddy(t, settings(newStore(t)))
			command(t, c, 0, "restore", filepath.Join(kit.Root(t), "acceptance", "testdata", format, "backup1"))
			return c
		}
	}
	return all
}

// This fixture, which must never be written again either, has Redis's format 2. It holds a line that a dead
// letter holds up, an event for a paused path, a dead batch of two, and a third member that is still gathering.
func TestFormat2WithGroupsOpens(t *testing.T) {
	t.Parallel()
	for name, open := range openers("format2-groups") {
		t.Run(name, func(t *testing.T) {
			up, chat := kit.StartUpstream(t), kit.StartUpstream(t)
			c := open(t, func(store kit.Store) kit.Config {
				settings := config(store, up, "order_by json:order.id {\non_dead hold\n}")
				settings.Site += "hookguard /chat chat {\nto " + chat.Addr + "\ngather path {\nquiet 1ms\n}\n}"
				return settings
			})
			c.Post(hook, orderEvent("a", "4")).Want(t, http.StatusAccepted, "queued")
			c.Post("/chat", kit.Payload("m1")).Want(t, http.StatusAccepted, "duplicate")
			chat.AwaitHits(1)
			up.WantHits(0)

			command(t, c, 0, "replay", "--all")
			up.AwaitHits(4)
			command(t, c, 0, "resume", route, "--path", "/webhook/paused")
			want := []string{orderEvent("a", "1"), orderEvent("a", "2"), orderEvent("a", "3"), orderEvent("a", "4"), kit.Payload("parked")}
			assert.Equal(t, want, bodiesOf(up.AwaitHits(5)))
			c.AwaitIdle("chat")
			chat.WantEachOnce(batchOf(kit.Payload("m1"), kit.Payload("m2")), batchOf(kit.Payload("m3")))
			assert.Len(t, c.Events("chat", "delivered"), 5)
		})
	}
}

func testFormatOpens(t *testing.T, format string) {
	t.Parallel()
	for name, open := range openers(format) {
		t.Run(name, func(t *testing.T) {
			up := kit.StartUpstream(t)
			c := open(t, func(store kit.Store) kit.Config {
				settings := config(store, up)
				settings.Site += "hookguard_seen /seen {\ntoken t\n}"
				return settings
			})
			ids := map[string]string{}
			for _, ev := range c.Events(route, "") {
				assert.Equal(t, ev.Key, ev.State)
				ids[ev.Key] = ev.ID
				require.Equal(t, "duplicate", c.Post(hook, `{"webhookId":"`+ev.Key+`"}`).Status(), ev.Key)
			}
			require.Len(t, ids, 5)
			assert.Equal(t, "made", c.Post(hook, `{"webhookId":"delivered"}`).Want(t, http.StatusCreated, "duplicate").Body)
			dead := c.Event(ids["dead"])
			assert.Equal(t, []any{"attempts_exhausted", 500, "UNKNOWN"}, []any{dead.Cause, dead.Attempts[0].Status, dead.Verdict.Category})
			assert.Contains(t, c.Admin(http.MethodGet, "/hookguard/decisions", "").Body, `"note":"junk"`)
			assert.Contains(t, c.Post("/seen", `{"key":"k"}`, "Authorization: Bearer t").Body, `"duplicate":true`)

			up.WantHits(0)
			command(t, c, 0, "pause", route, "--path", hook)
			command(t, c, 0, "replay", ids["dead"])
			command(t, c, 0, "approve", ids["held"])
			command(t, c, 0, "resume", route)
			kit.Eventually(t, "old events are known by their path", func() bool { return metric(c, "parked", route) == 3 })
			command(t, c, 0, "resume", route, "--path", hook)
			c.AwaitIdle(route)
			up.WantEachOnce(`{"webhookId":"dead"}`, `{"webhookId":"held"}`, `{"webhookId":"pending"}`)
			wantHeader(t, up.Hits()[0].Header, "X-Kept", "yes")
		})
	}
}
