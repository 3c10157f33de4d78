//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// startPostgres returns the port of an empty server that trusts the user n8n.
func startPostgres(t *testing.T) int {
	dir, err := os.MkdirTemp("", "hookguard-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	const nobody = 65534
	var out kit.Output
	run := func(program string, args ...string) *kit.Process {
		path, err := exec.LookPath(program)
		require.NoError(t, err, "run make test-e2e, which installs it")
		path, err = filepath.EvalSymlinks(path)
		require.NoError(t, err)
		cmd := exec.Command(path, append(args, "-D", dir)...)
		if cmd.Dir = dir; os.Geteuid() == 0 { // Postgres refuses to run as root
			require.NoError(t, os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return kit.Spawn(t, cmd, &out)
	}
	kit.Within(t, n8nPatience, "initdb ends", run("initdb", "--username=n8n", "--auth=trust", "--no-sync", "--encoding=UTF8").Exited)
	port := kit.FreePort(t)
	server := run("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", dir)
	t.Cleanup(func() { _ = server.Signal(syscall.SIGINT); kit.Eventually(t, "Postgres ends", server.Exited) })
	server.Await(t, n8nPatience, "Postgres is ready", func() bool { return strings.Contains(out.String(), "ready to accept connections") })
	return port
}

// queue is n8n in queue mode: a main, one worker, Redis and Postgres.
type queue struct {
	main   *n8nServer
	worker *kit.Process
	out    kit.Output
}

func startQueue(t *testing.T) *queue {
	q := &queue{main: &n8nServer{install: "n8n", data: t.TempDir(), env: []string{
		"DB_TYPE=postgresdb", "DB_POSTGRESDB_HOST=127.0.0.1", fmt.Sprint("DB_POSTGRESDB_PORT=", startPostgres(t)),
		"DB_POSTGRESDB_USER=n8n", "DB_POSTGRESDB_DATABASE=postgres",
	}}}
	q.main.bootstrap(t)
	host, port, _ := strings.Cut(kit.StartRedis(t).Addr, ":")
	q.main.env = append(q.main.env, "EXECUTIONS_MODE=queue", "QUEUE_BULL_REDIS_HOST="+host, "QUEUE_BULL_REDIS_PORT="+port)
	q.main.Start(t)
	q.startWorker(t)
	t.Cleanup(func() {
		q.worker.Kill()
		q.main.proc.Kill()
	})
	q.main.AwaitServing(t)
	return q
}

func (q *queue) startWorker(t *testing.T, env ...string) {
	q.worker = q.main.spawn(t, "worker", &q.out, append(env, fmt.Sprint("N8N_PORT=", kit.FreePorts(t, 2)))...)
}

func TestFollowInQueueMode(t *testing.T) {
	q := startQueue(t)
	t.Run("the worker is stopped for a minute", func(t *testing.T) {
		// A workflow that answers at its end times out meanwhile, and must not be sent again.
		onBothStores(t, q.main.itself, options{route: "timeout 20s"}, func(tr *trial) {
			tr.failStepOnce()
			_ = q.worker.Stop(tr.T, n8nPatience)
			keys := append(tr.post("unreported", 20), tr.post("last", 5)...)
			time.Sleep(time.Minute)
			without := tr.c.Route("n8n")
			q.startWorker(tr.T)
			tr.Equal(len(keys), without.Pending)
			tr.GreaterOrEqual(without.Running, 20)
			tr.awaitEnd()
			tr.Empty(tr.wantNoneSilent(keys))
			tr.sink.wantRuns(keys, 2, 1)
			tr.wantExecutions(len(keys))
			tr.wantNoneResumedTwice()
		})
	})
	killWorker := func(tr *trial, env ...string) {
		release := tr.holdStep(http.StatusOK)
		keys := tr.post("unreported", 20)
		// A worker takes ten at a time.
		tr.awaitSteps("/step", 10)
		q.worker.Kill()
		release()
		q.startWorker(tr.T, env...)
		tr.awaitEnd()
		dead := tr.wantNoneSilent(keys)
		tr.Len(dead, 10)
		for _, ev := range dead {
			tr.Equal("interrupted", ev.Cause)
			tr.Empty(tr.sink.Runs("/after")[ev.Key])
		}
		tr.wantExecutions(len(keys))
	}
	// It finds its executions in its event log, and marks them as crashed.
	t.Run("the worker is killed and restarts", func(t *testing.T) {
		onBothStores(t, q.main.itself, options{}, func(tr *trial) { killWorker(tr) })
	})
	// Their jobs stall, and n8n erases their data.
	t.Run("the worker is killed and replaced", func(t *testing.T) {
		onBothStores(t, q.main.itself, options{}, func(tr *trial) {
			killWorker(tr, fmt.Sprint("N8N_EVENTBUS_LOGWRITER_LOGBASENAME=log", time.Now().Unix()))
		})
	})
}

// wantExecutions counts those that requests have started.
func (tr *trial) wantExecutions(want int) {
	started := 0
	kit.Within(tr.T, n8nPatience, "the main lists what it took to be running", func() bool {
		time.Sleep(time.Second)
		started = len(slices.DeleteFunc(tr.n8n.Ended(tr.T, tr.began), func(x execution) bool { return x.Mode != "webhook" || x.WorkflowID == "hg-echo" }))
		return started >= want
	})
	tr.Logf("%d executions for %d events", started, want)
	tr.Equal(want, started)
}
