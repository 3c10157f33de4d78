package testkit

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Durable are the arguments of a redis-server that fsyncs before it answers.
// It rewrites its log early, because replaying a long one makes a restart slow.
var Durable = []string{
	"--appendonly", "yes", "--appendfsync", "always",
	"--auto-aof-rewrite-min-size", "4mb", "--auto-aof-rewrite-percentage", "40",
}

const masterName = "m"

// Sentinel is a master, its replica and three sentinels.
type Sentinel struct {
	t       testing.TB
	servers [2]*Redis
	addrs   []string
	clients []*redis.SentinelClient
}

// StartSentinel returns once the sentinels are able to fail over.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{t: t}
	for i := range s.servers {
		s.servers[i] = StartRedis(t, slices.Concat(Durable, []string{"--repl-diskless-sync-delay", "0"})...)
	}
	master, replica := s.servers[0], s.servers[1]
	replica.Kill()
	replica.startAsReplicaOf(master)
	for range 3 {
		s.startSentinel(master)
	}
	s.awaitWatched(replica)
	return s
}

func (s *Sentinel) startSentinel(master *Redis) {
	s.t.Helper()
	port, dir := FreePort(s.t), s.t.TempDir()
	path := filepath.Join(dir, "sentinel.conf")
	// A sentinel can take a second to reach a new master, and must not take it for dead by then.
	must(s.t, os.WriteFile(path, fmt.Appendf(nil, `bind 127.0.0.1
port %[1]d
dir %[2]q
sentinel monitor %[3]s %[4]s 2
sentinel down-after-milliseconds %[3]s 1800
sentinel failover-timeout %[3]s 2000
`, port, dir, masterName, strings.Replace(master.Addr, ":", " ", 1)), 0o600))
	out := new(Output)
	proc := Spawn(s.t, exec.Command("redis-server", path, "--sentinel"), out)
	s.t.Cleanup(proc.Kill)
	addr := Loopback(port)
	proc.Await(s.t, Patience, "the sentinel listens", func() bool { return Listening(addr) })
	client := redis.NewSentinelClient(&redis.Options{Addr: addr})
	s.t.Cleanup(func() { client.Close() })
	s.addrs, s.clients = append(s.addrs, addr), append(s.clients, client)
}

// awaitWatched waits until each sentinel knows the others, and would promote the replica.
func (s *Sentinel) awaitWatched(replica *Redis) {
	s.t.Helper()
	for _, client := range s.clients {
		Eventually(s.t, "a sentinel knows its peers and the replica", func() bool {
			return len(client.Sentinels(s.t.Context(), masterName).Val()) == len(s.clients)-1 &&
				slices.ContainsFunc(client.Replicas(s.t.Context(), masterName).Val(), func(r map[string]string) bool {
					return r["name"] == replica.Addr && r["flags"] == "slave"
				})
		})
	}
}

// startAsReplicaOf starts a stopped server, and waits until it has the master's data.
func (r *Redis) startAsReplicaOf(master *Redis) {
	r.t.Helper()
	own := r.args
	host, port, _ := strings.Cut(master.Addr, ":")
	r.args = slices.Concat(own, []string{"--replicaof", host, port})
	r.Start()
	r.args = own
	client := r.Client()
	Eventually(r.t, "the replica is in sync", func() bool {
		return strings.Contains(client.Info(r.t.Context(), "replication").Val(), "master_link_status:up")
	})
}

// URL returns the redis+sentinel:// URL.
func (s *Sentinel) URL() string {
	return "redis+sentinel://" + s.addrs[0] + "?master_name=" + masterName + "&addr=" + strings.Join(s.addrs[1:], "&addr=")
}

// Master returns the server that all sentinels name, once they agree.
func (s *Sentinel) Master() *Redis {
	s.t.Helper()
	at := -1
	Eventually(s.t, "the sentinels agree on a master", func() bool {
		at = slices.IndexFunc(s.servers[:], s.allName)
		return at >= 0
	})
	return s.servers[at]
}

func (s *Sentinel) allName(server *Redis) bool {
	for _, client := range s.clients {
		addr := client.GetMasterAddrByName(s.t.Context(), masterName).Val()
		if len(addr) != 2 || net.JoinHostPort(addr[0], addr[1]) != server.Addr {
			return false
		}
	}
	return true
}

// Replica returns the server that is not the master.
func (s *Sentinel) Replica() *Redis {
	s.t.Helper()
	return s.servers[1-slices.Index(s.servers[:], s.Master())]
}

// Failover kills the master, waits for the replica's promotion, and restarts the old master as its replica.
func (s *Sentinel) Failover(old, next *Redis) {
	s.t.Helper()
	old.Kill()
	Within(s.t, 3*Patience, "the replica is promoted", func() bool { return s.allName(next) })
	old.startAsReplicaOf(next)
	s.awaitWatched(old)
}

// Store returns the group as hookguard's store, without replica waits. Its Redis is the present master.
func (s *Sentinel) Store() Store { return Store{Line: "store redis " + s.URL(), Redis: s.Master()} }

// Cluster is a Redis Cluster without replicas.
type Cluster struct {
	Shards []*Redis
}

// StartCluster starts three shards, each with a third of the slots.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	const shards, slots = 3, 16384
	c := &Cluster{}
	var clients []*redis.Client
	for i := range shards {
		bus := strconv.Itoa(FreePort(t))
		shard := StartRedis(t, slices.Concat(Durable, []string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1",
			"--cluster-require-full-coverage", "no",
		})...)
		client := shard.Client()
		must(t, client.ClusterAddSlotsRange(t.Context(), i*slots/shards, (i+1)*slots/shards-1).Err())
		must(t, client.Do(t.Context(), "cluster", "set-config-epoch", i+1).Err())
		host, port, _ := strings.Cut(shard.Addr, ":")
		for _, earlier := range clients {
			must(t, earlier.Do(t.Context(), "cluster", "meet", host, port, bus).Err())
		}
		c.Shards, clients = append(c.Shards, shard), append(clients, client)
	}
	for _, client := range clients {
		Eventually(t, "the cluster is up", func() bool {
			info := client.ClusterInfo(t.Context()).Val()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:"+strconv.Itoa(slots))
		})
	}
	return c
}

// URL returns the redis+cluster:// URL.
func (c *Cluster) URL() string {
	return "redis+cluster://" + c.Shards[0].Addr + "?addr=" + c.Shards[1].Addr + "&addr=" + c.Shards[2].Addr
}

// Store returns the cluster as hookguard's store. Its Redis is the first shard.
func (c *Cluster) Store() Store { return Store{Line: "store redis " + c.URL(), Redis: c.Shards[0]} }
