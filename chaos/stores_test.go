package chaos

import (
	"slices"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

func fileStore(r *rig) []string {
	if r.disk != nil {
		r.env = append(r.env, "XDG_DATA_HOME="+r.disk.Dir)
	}
	return []string{""}
}

func oneRedis(args ...string) func(*rig) []string {
	return func(r *rig) (lines []string) {
		var dir []string
		if r.disk != nil {
			dir = []string{"--dir", r.disk.Dir}
		}
		server := testkit.StartRedis(r.t, slices.Concat(args, dir)...)
		r.servers = []*testkit.Redis{server}
		api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
		for range 2 {
			proxy := toxiproxy.NewProxy(api, "redis", testkit.Loopback(testkit.FreePort(r.t)), server.Addr)
			require.NoError(r.t, proxy.Start())
			r.t.Cleanup(proxy.Stop)
			r.proxies, lines = append(r.proxies, proxy), append(lines, "store redis redis://"+proxy.Listen)
		}
		return lines
	}
}

func sentinelStore(r *rig) []string {
	r.sentinel = testkit.StartSentinel(r.t)
	line := r.sentinel.Store().Line + " {\nwait_replicas 1\n}"
	return []string{line, line}
}

func clusterStore(r *rig) []string {
	cluster := testkit.StartCluster(r.t)
	r.servers = cluster.Shards
	return []string{cluster.Store().Line, cluster.Store().Line}
}
