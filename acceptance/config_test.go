package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestPureJSONConfig(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		up := kit.StartUpstream(t, workflowError, kit.Reply(http.StatusOK, "ok"))
		c := kit.NewCaddy(t)
		storeJSON := `{"file": "events.db"}`
		if store.Redis != nil {
			storeJSON = `{"redis": "{env.REDIS_URL}"}`
			c.Env = []string{"REDIS_URL=" + store.Redis.URL()}
		}
		c.WriteConfig("caddy.json", fmt.Sprintf(`{"apps": {
			"hookguard": {"store": %s, "lease": "30s"},
			"http": {"servers": {"hooks": {"listen": [%q], "routes": [{"handle": [{
				"handler": "hookguard", "name": "n8n", "to": [%q], "wait": "30s", "retry": {"base": "50ms"}
			}]}]}}}
		}}`, storeJSON, c.Addr, up.Addr))
		c.Start()

		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
		c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "duplicate")
		up.WantHits(2)
		wantStoredIn(t, store, filepath.Join(c.Dir, "events.db"))
	})
}

func TestExampleCaddyfile(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(filepath.Join(kit.Root(t), "Caddyfile.example"))
	if err != nil {
		t.Fatal(err)
	}
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		c := kit.NewCaddy(t)
		receiver := kit.FreePort(t)
		_, port, _ := strings.Cut(c.Addr, ":")
		c.Env = []string{"HOOKGUARD_PORT=" + port, fmt.Sprint("RECEIVER_PORT=", receiver), "HOOKGUARD_UPSTREAM=" + kit.Loopback(receiver)}
		if store.Redis != nil {
			c.Env = append(c.Env, "HOOKGUARD_STORE=redis {env.REDIS_URL}", "REDIS_URL="+store.Redis.URL())
		}
		c.WriteConfig("Caddyfile", string(example))
		c.Start()

		const asCurlSendsIt = "Content-Type: application/x-www-form-urlencoded"
		c.Post("/webhook/demo", kit.Payload("1"), asCurlSendsIt).Want(t, http.StatusOK, "delivered")
		c.Post("/webhook/demo", kit.Payload("1"), asCurlSendsIt).Want(t, http.StatusOK, "duplicate")
		wantStoredIn(t, store, filepath.Join(c.Dir, ".data", "hookguard.db"))
	})
}

// wantStoredIn checks that Redis holds keys if it is the store, and otherwise that file is private.
func wantStoredIn(t *testing.T, store kit.Store, file string) {
	t.Helper()
	if store.Redis != nil {
		if keys, err := store.Redis.Client().DBSize(t.Context()).Result(); keys == 0 {
			t.Errorf("Redis holds no keys (%v)", err)
		}
		return
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v, want 0600", file, info.Mode())
	}
}
