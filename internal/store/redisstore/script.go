package redisstore

import (
	"context"
	"embed"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	admitScript   = routeScript("admit")
	leaseScript   = routeScript("lease")
	renewScript   = routeScript("renew")
	applyScript   = routeScript("apply")
	pauseScript   = routeScript("pause")
	getScript     = routeScript("get")
	listScript    = routeScript("list")
	reviewsScript = routeScript("reviews")
	statsScript   = routeScript("stats")
)

func luaSource(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}

func routeScript(name string) *redis.Script {
	constants := fmt.Sprintf("local FORMAT, MAX_KNOWN_PATHS, PROBE_CANDIDATES, MAX_BATCH_BYTES, MAX_TRIM, MAX_REVIEWS, SERIAL_LEN = %d, %d, %d, %d, %d, %d, %d\n",
		store.Format, store.MaxKnownPaths, store.ProbeCandidates, store.MaxBatchBytes, store.MaxTrim, store.MaxReviews, event.SerialLen)
	return redis.NewScript(constants + luaSource("prelude") + luaSource(name))
}

var answers = map[string]error{
	"not_found":    store.ErrNotFound,
	"stale":        store.ErrStale,
	"slot_taken":   store.ErrSlotTaken,
	"full":         store.ErrFull,
	"unknown_path": store.ErrUnknownPath,
}

// read and change call a script on a route's keys.
func (s *Store) read(ctx context.Context, script *redis.Script, route string, args ...any) (reply, error) {
	return parseReply(script.Run(ctx, s.client, []string{s.key(route, "meta")}, s.timed(args)...))
}

func (s *Store) change(ctx context.Context, script *redis.Script, route string, args ...any) (reply, error) {
	result, err := s.write(ctx, route, script, s.key(route, "meta"), s.timed(args))
	if err != nil {
		return nil, err
	}
	return parseReply(result)
}

// timed puts the time first, or 0 for Redis's own.
func (s *Store) timed(args []any) []any {
	var now int64
	if s.now != nil {
		now = s.now().UnixMicro()
	}
	return append([]any{now}, args...)
}

// parseReply turns the word that heads a script's reply into an error.
func parseReply(result *redis.Cmd) (reply, error) {
	values, err := result.Slice()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	r := reply(values)
	if r.text(0) == "newer" {
		return nil, store.NewerFormatError(r.number(1))
	}
	return r, answers[r.text(0)]
}

// reply is a script's result. A missing field reads as the zero value.
type reply []any

func (r reply) text(i int) string {
	text, _ := r[i].(string)
	return text
}

func (r reply) number(i int) int64 {
	n, _ := r[i].(int64)
	return n
}

func (r reply) flag(i int) bool { return r.number(i) == 1 }

func (r reply) duration(i int) time.Duration {
	if r.number(i) < 0 {
		return store.Never
	}
	return time.Duration(r.number(i)) * time.Microsecond
}

func (r reply) list(i int) reply {
	list, _ := r[i].([]any)
	return list
}

func micros(d time.Duration) int64 {
	if d == store.Never {
		return -1
	}
	return d.Microseconds()
}

func slotName(slot idempotency.Digest) string { return base64.RawURLEncoding.EncodeToString(slot[:]) }
