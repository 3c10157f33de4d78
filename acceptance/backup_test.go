package acceptance

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

var newStores = map[string]func(*testing.T) kit.Store{
	"file":  func(*testing.T) kit.Store { return kit.Store{} },
	"redis": func(t *testing.T) kit.Store { return kit.StartRedis(t).Store() },
}

// steadyLoad posts events until it is stopped. Every fifth is one for the upstream to fail.
type steadyLoad struct {
	mu      sync.Mutex
	acked   map[string]string
	stopped atomic.Bool
	senders sync.WaitGroup
}

func startSteadyLoad(t *testing.T, c *kit.Caddy) *steadyLoad {
	l := &steadyLoad{acked: map[string]string{}}
	for sender := range 4 {
		l.senders.Go(func() {
			for i := 0; !l.stopped.Load(); i++ {
				body := fmt.Sprintf(`{"webhookId":"%d-%d","fail":%t}`, sender, i, i%5 == 0)
				if answer, err := kit.Try(c.Request(http.MethodPost, hook, body)); err == nil && answer.OK() {
					l.mu.Lock()
					l.acked[body] = answer.Header.Get("Hookguard-Event-Id")
					l.mu.Unlock()
				}
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *steadyLoad) stop() {
	l.stopped.Store(true)
	l.senders.Wait()
}

// await returns the bodies that have been acknowledged, with their ids, once there are n.
func (l *steadyLoad) await(t *testing.T, n int) (acked map[string]string) {
	kit.Eventually(t, fmt.Sprint(n, " events are acknowledged"), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		acked = maps.Clone(l.acked)
		return len(acked) >= n
	})
	return acked
}

func TestABackupUnderLoadRestoresIntoTheOtherStore(t *testing.T) {
	t.Parallel()
	for from, to := range map[string]string{"file": "redis", "redis": "file"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			var broken atomic.Bool
			options := []string{"wait 0", "history 20", "concurrency 2", "breaker off", "retry {\nattempts 2\nbase 10ms\n}"}
			before, after := kit.StartUpstream(t, failWhile(&broken, `"fail":true`)), kit.StartUpstream(t)
			old, file := guard(t, newStores[from](t), before, options...), filepath.Join(t.TempDir(), "backup")
			load := startSteadyLoad(t, old)
			acked := load.await(t, 300)
			ended := old.Events(route, "delivered")
			command(t, old, 0, "backup", file)
			load.stop()
			assert.Contains(t, command(t, old, 5, "restore", file), "only into an empty store")
			old.Kill()

			c := guard(t, newStores[to](t), after, options...)
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			wantProblem(t, c.Admin(http.MethodPost, "/hookguard/restore", string(data[:len(data)-1])), http.StatusBadRequest, "cut short or damaged")
			require.Empty(t, c.Events(route, ""))
			command(t, c, 0, "restore", file)
			c.AwaitIdle(route)
			command(t, c, 0, "replay", "--all")
			c.AwaitIdle(route)

			succeeded, ranAgain := map[string]bool{}, map[string]int{}
			for _, hit := range before.Hits() {
				succeeded[hit.Body] = !strings.Contains(hit.Body, `"fail":true`)
			}
			for _, hit := range after.Hits() {
				ranAgain[hit.EventID()]++
			}
			for body, id := range acked {
				require.True(t, succeeded[body] || ranAgain[id] > 0, "%s is lost", body)
				require.LessOrEqual(t, ranAgain[id], 1)
				again := c.Post(hook, body)
				require.Equal(t, []string{"duplicate", id}, []string{again.Status(), again.Header.Get("Hookguard-Event-Id")}, body)
			}
			for _, ev := range ended {
				assert.Zero(t, ranAgain[ev.ID], "it was delivered before the backup began")
				assert.Equal(t, ev.ID, find(t, c, "key="+ev.Key).Events[0].ID)
			}
		})
	}
}

func TestABackupHasTheSpoolAndFailsLoudly(t *testing.T) {
	t.Parallel()
	up, store, file := kit.StartUpstream(t), kit.StartRedis(t).Store(), filepath.Join(t.TempDir(), "backup")
	old := guard(t, store, up, "on_store_error spool")
	require.NoError(t, store.Redis.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	bodies := enqueue(t, old, 3)
	command(t, old, 0, "backup", file)
	assert.Contains(t, command(t, old, 1, "backup", "Caddyfile"), "is not a backup")
	assert.Contains(t, command(t, old, 1, "bakup", file, "--unknown"), `"bakup" is not a command: did you mean backup?`)
	store.Redis.Kill()
	command(t, old, 3, "backup", file)

	c := guard(t, kit.Store{}, up)
	command(t, c, 0, "restore", file)
	c.AwaitIdle(route)
	up.WantEachOnce(bodies...)
}
