package acceptance

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// markersIn returns the markers that some byte of the files under a directory has.
func markersIn(t *testing.T, dirs ...string) (found []string) {
	var all []byte
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				var data []byte
				data, err = os.ReadFile(path)
				all = append(all, data...)
			}
			return err
		}))
	}
	for _, marker := range markers {
		if bytes.Contains(all, []byte(marker)) {
			found = append(found, marker)
		}
	}
	return found
}

var markers = []string{"zzbody", "zzheader", "zzquery", "zzreply", "zzerror"}

func TestErasedContentIsInNoByte(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"file", "redis"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var store kit.Store
			redisDir := t.TempDir()
			if kind == "redis" {
				store = kit.StartRedis(t, "--dir", redisDir, "--appendonly", "yes", "--appendfsync", "always", "--save", "3600 1", "--rdbcompression", "no").Store()
			}
			up := kit.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				switch body, _ := io.ReadAll(r.Body); {
				case bytes.Contains(body, []byte("fail")):
					kit.Reply(http.StatusInternalServerError, "zzerror happened")(w, r)
				case bytes.Contains(body, []byte("zzbody")):
					kit.Reply(http.StatusOK, "zzreply "+strings.Repeat("x", len(body)), "X-Said: zzreply")(w, r)
				}
			})
			// Its alerts wait in the store, since their channel is down.
			store.Line += "triage rules\nalert webhook http://" + kit.NewUpstream(t).Addr + "\n"
			settings := config(store, up, oneAttempt, "breaker off", longWait, "on_store_error spool", "require_approval "+refund,
				"also audit {\nto "+up.Addr+"\n"+oneAttempt+"\nbreaker off\nrequire_approval off\n}")
			settings.Site += "hookguard /chat chat {\nto " + up.Addr + "\n" + oneAttempt + "\nbreaker off\ngather json:from {\nmax_events 2\nquiet 1h\nmax_wait 1h\n}\n}\n"
			c := kit.StartCaddy(t, settings)
			sent := map[string]string{}
			post := func(path, key, more string) string {
				body := fmt.Sprintf(`{"webhookId":%q,"name":"zzbody"%s}`, key, more)
				sent[body] = path
				answer := c.Post(path+"?q=zzquery", body, "X-Who: zzheader")
				require.True(t, answer.OK(), answer.String())
				return idOf(answer)
			}
			if store.Redis != nil {
				limit := func(bytes string) {
					require.NoError(t, store.Redis.Client().ConfigSet(t.Context(), "maxmemory", bytes).Err())
				}
				limit("1")
				spooled := post(hook, "spooled", "")
				assert.Contains(t, command(t, c, 2, "erase", "--text", "zzbody"), "Events in the spool")
				limit("0")
				kit.Eventually(t, "the spool has drained", func() bool { return metric(c, "spooled", route)+metric(c, "spooled", route+".audit") == 0 })
				c.AwaitState(spooled, "delivered")
			}
			post(hook, "delivered", "")
			post(hook, "large reply", `,"rest":"`+strings.Repeat("x", 5000)+`"`)
			replayed := c.AwaitState(post(hook, "replayed", `,"fail":1`), "dead").ID
			api(t, c, http.MethodPost, "/events/"+replayed+"/replay", `{"category":"LOGIC"}`)
			c.AwaitState(replayed, "dead")
			post(refund, "held", "")
			conflict := idOf(c.Post(refund, `{"webhookId":"held","name":"other"}`).Want(t, http.StatusAccepted, "conflict"))
			for i, more := range []string{`,"from":"a"`, `,"from":"a"`, `,"from":"b"`, `,"from":"b","fail":1`, `,"from":"waits"`} {
				post("/chat", fmt.Sprint("member", i), more)
			}
			bystander := idOf(c.Post(hook, kit.Payload("bystander")))
			c.AwaitIdle(route + ".audit")
			kit.Eventually(t, "both batches have ended", func() bool { return len(c.Events("chat", "delivered")) == 3 && c.Route("chat").Dead == 1 })
			dirs := []string{filepath.Join(c.Dir, "data"), redisDir}
			require.Equal(t, markers, markersIn(t, dirs...))
			runs := len(up.Hits())

			wantProblem(t, c.Admin(http.MethodPost, "/hookguard/events/"+replayed+"/erase?dryrun", ""), http.StatusBadRequest, "not a parameter")
			for _, action := range []string{"replay", "discard", "erase"} {
				assert.Contains(t, api(t, c, http.MethodPost, "/events/"+replayed+"/"+action+"?dry_run=true", "").Body, `"dry_run":true`)
			}
			assert.Regexp(t, `(?s)erased too.*: 2\n.*never be delivered: 3\n.*member2`, command(t, c, 0, "erase", c.Events("chat", "dead")[0].ID, "--dry-run"))
			wantProblem(t, c.Admin(http.MethodPost, "/hookguard/events/erase", ""), http.StatusBadRequest, "without a filter")
			assert.Regexp(t, `(?m)^7 of 7 would be erased`, command(t, c, 0, "erase", "--route", "chat", "--dry-run"))
			assert.Contains(t, command(t, c, 0, "erase", "--route", route, "--text", "ZZBODY"), "Further events that are erased too")
			assert.Contains(t, command(t, c, 0, "erase", "--text", "ZZBODY"), "7 of 7 erased")
			command(t, c, 0, "compact")
			assert.Empty(t, markersIn(t, dirs...))

			c.Restart()
			for body, path := range sent {
				c.Post(path, body).Want(t, http.StatusAccepted, "duplicate")
			}
			assert.Equal(t, kit.Payload("bystander"), c.Event(bystander).Request.Body)
			assert.Equal(t, []string{"dead", "discarded"}, []string{c.Event(conflict).State, c.Event(replayed).State})
			assert.Contains(t, command(t, c, 5, "replay", find(t, c, "route=n8n&key=delivered").Events[0].ID, "--force"), "its body is gone")
			decisions := api(t, c, http.MethodGet, "/decisions?action=erase&key=held", "").Body
			assert.Contains(t, decisions, `"action":"erase"`)
			assert.NotContains(t, strings.ToLower(decisions+c.Logs()), "zzbody")
			up.WantHits(runs)
		})
	}
}

func TestAnEventUnderWayIsNotErasedButOnePastItsHistoryIs(t *testing.T) {
	t.Parallel()
	held, release := kit.Hold(kit.Reply(http.StatusOK, "zzreply"))
	up := kit.StartUpstream(t, held)
	c := guard(t, kit.Store{}, up, "wait 0", "history 0")
	id := idOf(c.Post(hook, kit.Payload("k")))
	up.AwaitHits(1)
	assert.Contains(t, command(t, c, 5, "erase", id), "under way")
	release()
	c.AwaitIdle(route)
	c.Post(hook, kit.Payload("k")).Want(t, http.StatusOK, "duplicate")
	assert.Contains(t, command(t, c, 0, "erase", "--key", "k"), "1 of 1 erased")
	command(t, c, 0, "compact")
	assert.Empty(t, markersIn(t, filepath.Join(c.Dir, "data")))
	c.Post(hook, kit.Payload("k")).Want(t, http.StatusAccepted, "duplicate")
}
