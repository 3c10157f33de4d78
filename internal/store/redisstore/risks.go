package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/store"
)

// Risks implements store.Configurable.
func (s *Store) Risks(ctx context.Context) (risks []store.Risk, err error) {
	nodes, err := s.masters(ctx)
	for _, node := range nodes {
		found, nodeErr := s.risksOf(ctx, node)
		risks, err = append(risks, found...), cmp.Or(err, nodeErr)
	}
	slices.SortFunc(risks, func(a, b store.Risk) int { return strings.Compare(a.What, b.What) })
	return slices.Compact(risks), err
}

func (s *Store) risksOf(ctx context.Context, node *redis.Client) (risks []store.Risk, _ error) {
	// INFO, because managed services often forbid CONFIG.
	info, err := node.Info(ctx).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	has := func(line string) bool { return strings.Contains(info, "\n"+line+"\r") }
	if !has("maxmemory_policy:noeviction") && !has("maxmemory:0") {
		risks = append(risks, store.Risk{What: "Redis may evict events and keys when it is full", Fix: "set maxmemory-policy noeviction"})
	}
	if has("aof_enabled:0") {
		risks = append(risks, store.Risk{What: "Redis has no append-only file, so a crash loses every event since its last snapshot", Fix: "set appendonly yes"})
	} else {
		if fsync, _ := node.ConfigGet(ctx, "appendfsync").Result(); fsync["appendfsync"] == "no" {
			risks = append(risks, store.Risk{What: "Redis leaves fsync to the kernel, so a power cut can lose half a minute of events", Fix: "set appendfsync everysec or always"})
		}
		risks = append(risks, s.replayRisks(ctx, node)...)
	}
	if s.replicas == 0 && (s.sentinel || !has("connected_slaves:0")) {
		risks = append(risks, store.Risk{What: "A failover loses what the replica has not yet received", Fix: "set wait_replicas"})
	}
	return risks, nil
}

// replayRisks checks the default user, as whom Redis 7 replays the writes of scripts from its append-only file.
func (s *Store) replayRisks(ctx context.Context, node *redis.Client) []store.Risk {
	const loss = "which makes some versions drop events when they restart"
	switch verdict, err := node.ACLDryRun(ctx, "default", "SET", s.prefix+"routes", "").Result(); {
	case redis.IsPermissionError(err):
		return []store.Risk{{What: "Redis won't say whether its default user lacks permissions, " + loss, Fix: "give hookguard's user +acl|dryrun"}}
	case err == nil && verdict != "OK":
		return []store.Risk{{What: "Redis's default user lacks permissions, " + loss, Fix: "give it ~* &* +@all, even if it is off"}}
	}
	return nil
}
