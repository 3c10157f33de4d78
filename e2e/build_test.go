//go:build build

package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestBuiltByXcaddy(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "caddy")
	run(t, kit.Root(t), "go", "run", "./tools/xcaddy", "-config", "xcaddy.json", "-output", binary)
	doesTheMainJob(t, binary)
}

// The clone has only what is committed.
func TestBuiltFromAClone(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "git", "clone", "--quiet", "file://"+kit.Root(t), ".")
	run(t, dir, "make", "build")
	doesTheMainJob(t, filepath.Join(dir, "bin", "caddy"))
}

func run(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// doesTheMainJob checks a retry, a duplicate, a dead letter and its replay, and a backlog across kill -9.
func doesTheMainJob(t *testing.T, binary string) {
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		const hook = "/webhook/x"
		busy := kit.Reply(529, "overloaded")
		up := kit.StartUpstream(t, busy, busy, kit.Reply(http.StatusOK, "ok"), busy)
		c := kit.NewCaddy(t)
		c.Binary = binary
		c.Configure(kit.Config{
			App:  store.Line + "lease 2s",
			Site: "hookguard /webhook/* n8n {\nto " + up.Addr + "\nwait 3s\nretry {\nbase 20ms\ncap 100ms\n}\n}",
		})
		c.Start()

		c.Post(hook, kit.Payload("retried")).Want(t, http.StatusOK, "delivered")
		c.Post(hook, kit.Payload("retried")).Want(t, http.StatusOK, "duplicate")
		up.WantHits(3)

		dead := c.Post(hook, kit.Payload("replayed")).Ack(t).ID
		c.AwaitState(dead, "dead")
		up.WantHits(8)
		up.Script()
		if got := c.Replay(dead); !got.OK() {
			t.Fatalf("replay: %v", got)
		}
		c.AwaitState(dead, "delivered")
		up.WantHits(9)

		up.Down()
		queued := c.Post(hook, kit.Payload("queued")).Want(t, http.StatusAccepted, "queued").Ack(t).ID
		c.Kill()
		up.Up()
		c.Start()
		c.AwaitState(queued, "delivered")
		up.WantHits(10)
	})
}
