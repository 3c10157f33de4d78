// Package bench measures the built binary as hookguard, beside the same binary as a plain proxy.
package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

const (
	route = "bench"
	reply = `{"message":"Workflow started"}` // 30 bytes
	mib   = 1 << 20
)

// setUp is what stands between the load and the upstream.
type setUp struct {
	name string
	// appendfsync is Redis's setting, or "" for the file store.
	appendfsync string
	options     string
	// app goes into the global block, and beside into the site, with the upstream's address for each {upstream}.
	app, beside string
}

var (
	plain       = setUp{name: "plain proxy"}
	onFile      = setUp{name: "file"}
	onRedis     = setUp{name: "Redis", appendfsync: "everysec"}
	redisAlways = setUp{name: "Redis, `appendfsync always`", appendfsync: "always"}

	stores = []setUp{onRedis, onFile}
)

func (s setUp) with(option string) setUp {
	s.name, s.options = fmt.Sprintf("%s, `%s`", s.name, option), s.options+option+"\n"
	return s
}

// rig is a running set-up.
type rig struct {
	b     *testing.B
	caddy *testkit.Caddy
	redis *redis.Client // nil without Redis
	// keys counts the distinct events sent, and received the requests that reached the upstream.
	keys, received atomic.Int64
	stop           func()
}

func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, reply)
}

func (s setUp) start(b *testing.B, upstream http.HandlerFunc) *rig {
	r := &rig{b: b}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.received.Add(1)
		upstream(w, req)
	}))
	b.Cleanup(server.Close)
	addr := server.Listener.Addr()
	config := testkit.Config{Site: fmt.Sprintf("hookguard %s {\nto %s\nconcurrency 256\n%s}", route, addr, s.options)}
	if s == plain {
		// With its default of 32 idle connections, the plain proxy would lose time dialling.
		config.Site = fmt.Sprintf("reverse_proxy %s {\ntransport http {\nkeepalive_idle_conns_per_host 256\n}\n}", addr)
	}
	config.Site += "\n" + strings.ReplaceAll(s.beside, "{upstream}", addr.String())
	stopRedis := func() {}
	if s.appendfsync != "" {
		store := testkit.StartRedis(b, "--appendonly", "yes", "--appendfsync", s.appendfsync)
		config.App, r.redis = store.Store().Line, store.Client()
		dir := r.redis.ConfigGet(b.Context(), "dir").Val()["dir"]
		stopRedis = func() {
			store.Kill()
			require.NoError(b, os.RemoveAll(dir))
		}
	}
	config.App += s.app
	r.caddy = testkit.StartCaddy(b, config)
	// The files go too, or the kernel would write them back during the next measurement.
	r.stop = func() {
		r.caddy.Kill()
		require.NoError(b, os.RemoveAll(r.caddy.Dir))
		stopRedis()
	}
	return r
}

// drain waits until the upstream has had every event, and fails if it had one twice.
func (r *rig) drain() {
	deadline := time.Now().Add(5 * time.Minute)
	for r.received.Load() < r.keys.Load() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	require.Equal(r.b, r.keys.Load(), r.received.Load(), "events sent, and received")
}

func (r *rig) admin(method, path string) {
	answer := r.caddy.Admin(method, path, "")
	require.True(r.b, answer.OK(), "%s: %v", path, answer)
}

func (r *rig) number(text, pattern string) float64 {
	match := regexp.MustCompile(`(?m)^` + pattern + `\s*([0-9.]+)`).FindStringSubmatch(text)
	require.NotNil(r.b, match, pattern)
	n, err := strconv.ParseFloat(match[1], 64)
	require.NoError(r.b, err)
	return n
}

// info returns the number after a pattern in Redis's INFO, or 0 without Redis.
func (r *rig) info(pattern string) float64 {
	if r.redis == nil {
		return 0
	}
	return r.number(r.redis.Info(r.b.Context(), "all").Val(), pattern)
}

func (r *rig) caddyCPU() float64 { return r.caddy.Metric("process_cpu_seconds_total") }

func (r *rig) redisCPU() float64 {
	return r.info("used_cpu_sys:") + r.info("used_cpu_user:") + r.info("used_cpu_sys_children:") + r.info("used_cpu_user_children:")
}

// memory is Caddy's own, in bytes. It leaves out mapped files, which the kernel takes back when it needs to.
func (r *rig) memory() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.caddy.Pid()))
	require.NoError(r.b, err)
	return r.number(string(status), "RssAnon:") * 1024
}

// heap is what Caddy holds after two collections, the second of which empties its pools.
func (r *rig) heap() float64 {
	for range 2 {
		r.admin(http.MethodGet, "/debug/pprof/heap?gc=1")
	}
	return r.caddy.Metric("go_memstats_heap_alloc_bytes")
}

func (r *rig) storeFile() os.FileInfo {
	file, err := os.Stat(filepath.Join(r.caddy.Dir, "data", "caddy", "hookguard", "events.db"))
	require.NoError(r.b, err)
	return file
}

func (r *rig) storeSize() float64 {
	if r.redis != nil {
		return r.info("used_memory:")
	}
	return float64(r.storeFile().Size())
}

// storeWritten leaves out the file's unwritten end. That grows 16 MiB at a time, which would hide or feign a trend in a small store.
func (r *rig) storeWritten() float64 {
	if r.redis != nil {
		return r.storeSize()
	}
	return float64(r.storeFile().Sys().(*syscall.Stat_t).Blocks) * 512
}
