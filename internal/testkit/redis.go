package testkit

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis is a real redis-server.
type Redis struct {
	Addr string // host:port

	t    testing.TB
	args []string
	out  Output
	proc *Process
}

// StartRedis starts a redis-server that ends with the test. It persists nothing
// unless extraArgs say so, as "--appendonly", "yes" does.
func StartRedis(t testing.TB, extraArgs ...string) *Redis {
	t.Helper()
	port := FreePort(t)
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", t.TempDir(), "--save", ""}
	r := &Redis{Addr: Loopback(port), t: t, args: append(args, extraArgs...)}
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// StartRedisCluster starts a cluster of one redis-server that holds every slot.
func StartRedisCluster(t testing.TB) *Redis {
	t.Helper()
	r := StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(FreePort(t)),
		"--cluster-announce-ip", "127.0.0.1")
	client := r.Client()
	must(t, client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	Eventually(t, "the cluster is up", func() bool {
		return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	return r
}

// URL returns the server's redis:// URL.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Client returns a new client, which is closed when the test ends.
// It never resends a command, since Redis may have run it.
func (r *Redis) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr, MaxRetries: -1, ReadTimeout: Patience})
	r.t.Cleanup(func() { client.Close() })
	return client
}

// Start starts the server again after [Redis.Kill], on the same port and directory.
func (r *Redis) Start() {
	r.t.Helper()
	ready := r.out.awaits("Ready to accept connections")
	r.spawn()
	r.proc.Await(r.t, Patience, "redis-server is ready", ready)
}

func (r *Redis) spawn(moreArgs ...string) {
	r.t.Helper()
	r.proc = Spawn(r.t, exec.Command("redis-server", slices.Concat(r.args, moreArgs)...), &r.out)
}

// RestartSlowly restarts the server from a padded snapshot. It answers LOADING
// for 100 seconds, or until [Redis.FinishLoading].
func (r *Redis) RestartSlowly() {
	r.t.Helper()
	const pad = "for i = 1, 10000 do redis.call('SET', 'padding:' .. i, string.rep('x', 200)) end return 1"
	ctx, client := r.t.Context(), r.Client()
	must(r.t, client.Eval(ctx, pad, nil).Err())
	// A loading Redis answers once for each interval of bytes that it reads.
	must(r.t, client.ConfigSet(ctx, "rdbcompression", "no").Err())
	must(r.t, client.Save(ctx).Err())
	r.Kill()
	r.spawn("--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024")
	r.proc.Await(r.t, Patience, "redis-server is loading", func() bool { return redis.IsLoadingError(client.DBSize(ctx).Err()) })
}

// FinishLoading ends the delay of [Redis.RestartSlowly].
func (r *Redis) FinishLoading() {
	r.t.Helper()
	must(r.t, r.Client().ConfigSet(r.t.Context(), "key-load-delay", "0").Err())
}

// Kill is kill -9.
func (r *Redis) Kill() {
	if r.proc != nil {
		r.proc.Kill()
	}
}

// Signal sends sig to the server: SIGSTOP hangs it until SIGCONT.
func (r *Redis) Signal(sig os.Signal) {
	r.t.Helper()
	must(r.t, r.proc.Signal(sig))
}
