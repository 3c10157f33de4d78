package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/store"
)

// Compact has each master write its append-only file and its snapshot anew.
func (a archive) Compact(ctx context.Context) (all []store.Compacted, _ error) {
	nodes, err := a.s.masters(ctx)
	for _, node := range nodes {
		done := store.Compacted{Name: "Redis"}
		if len(nodes) > 1 {
			done.Name += " at " + node.Options().Addr
		}
		if err = rewrite(ctx, node, &done); err != nil {
			break
		}
		all = append(all, done)
	}
	if errors.As(err, new(redis.Error)) || errors.Is(err, errRewriteFailed) {
		return all, store.CompactError{Err: fmt.Errorf("redis: %w. Run BGREWRITEAOF and BGSAVE as its admin, or give hookguard's user +bgrewriteaof +bgsave +config|get", err)}
	}
	return all, err
}

var errRewriteFailed = errors.New("it could not write its file")

// persistence is that section of INFO.
type persistence map[string]string

func (p persistence) number(name string) int64 {
	n, _ := strconv.ParseInt(p[name], 10, 64) // what is missing counts as 0
	return n
}

// whenIdle waits until the server writes no file in the background. One that it began earlier may have what was deleted since.
func whenIdle(ctx context.Context, node *redis.Client) (persistence, error) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		info, err := node.InfoMap(ctx, "persistence").Result()
		p := persistence(info["Persistence"])
		if err != nil || p.number("aof_rewrite_in_progress")+p.number("aof_rewrite_scheduled")+p.number("rdb_bgsave_in_progress") == 0 {
			return p, err
		}
	}
	return nil, ctx.Err()
}

func rewrite(ctx context.Context, node *redis.Client, done *store.Compacted) error {
	state, err := whenIdle(ctx, node)
	run := func(start func(context.Context) *redis.StatusCmd, status string) {
		if err == nil {
			err = start(ctx).Err()
		}
		if err == nil {
			state, err = whenIdle(ctx, node)
		}
		if err == nil && state[status] != "ok" {
			err = errRewriteFailed
		}
	}
	if done.BytesBefore = state.number("aof_current_size"); state.number("aof_enabled") == 1 {
		run(node.BgRewriteAOF, "aof_last_bgrewrite_status")
	}
	if err != nil {
		return err
	}
	// A server that takes no snapshots must not get one, or its next start would bring back this moment.
	settings, err := node.ConfigGet(ctx, "save").Result()
	if settings["save"] != "" || state.number("rdb_saves") > 0 {
		run(node.BgSave, "rdb_last_bgsave_status")
	}
	if err != nil {
		return err
	}
	done.BytesAfter = state.number("aof_current_size")
	info, err := node.InfoMap(ctx, "replication").Result()
	if info["Replication"]["connected_slaves"] != "0" {
		done.Note = "Its replicas have files of their own: run BGREWRITEAOF, and BGSAVE if they take snapshots, on each."
	}
	return err
}
