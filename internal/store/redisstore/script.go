package redisstore

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

//go:embed lua/*.lua
var luaFiles embed.FS

func luaSource(names ...string) (source string) {
	for _, name := range names {
		file, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(file)
	}
	return source
}

// luaConstants gives Lua all that Go decides, so that nothing is stated twice.
func luaConstants() string {
	var names, values []string
	for _, c := range []struct {
		name  string
		value int
	}{
		{"FORMAT", format}, {"NEVER", never}, {"SERIAL_LEN", event.SerialLen}, {"HOLDER_DELIVERED_AT", event.HolderDeliveredAt + 1},
		{"MAX_KNOWN_PATHS", store.MaxKnownPaths}, {"PROBE_CANDIDATES", store.ProbeCandidates}, {"MAX_BATCH_BYTES", store.MaxBatchBytes},
		{"MAX_INLINE_BYTES", store.MaxInlineBytes}, {"MAX_BACKING_OFF", store.MaxBackingOff}, {"MAX_TRIM", store.MaxTrim}, {"MAX_REVIEWS", store.MaxReviews},
		{"KEEP_KEY", int(event.KeepKey)}, {"RELEASE_KEY", int(event.ReleaseKey)}, {"CLAIM_KEY", int(event.ClaimKey)},
		{"ATTEMPT_TASK", int(event.AttemptTask)}, {"TRIAGE_TASK", int(event.TriageTask)}, {"ALERT_TASK", int(event.AlertTask)}, {"ON_FAILURE_TASK", int(event.OnFailureTask)},
	} {
		names, values = append(names, c.name), append(values, strconv.Itoa(c.value))
	}
	var kinds, sets []string
	for _, state := range event.States {
		kind := "undelivered"
		if state.Finished() {
			kind = "finished"
		} else if !state.Undelivered() {
			kind = "dead"
		}
		kinds = append(kinds, fmt.Sprintf("%s = %q", state, kind))
	}
	for task, name := range schedules {
		sets = append(sets, fmt.Sprintf("[%d] = %q", task, name))
	}
	return fmt.Sprintf("local %s = %s\nlocal STATES, SCHEDULES = {%s}, {%s}\nlocal function causes() return {'%s'} end\n",
		strings.Join(names, ", "), strings.Join(values, ", "), strings.Join(kinds, ", "), strings.Join(sets, ", "),
		strings.ReplaceAll(strings.Trim(fmt.Sprint(event.Causes), "[]"), " ", "', '"))
}

var prelude = luaConstants() + layoutOf[storedStatus]().luaCodec("status") + layoutOf[storedCounters]().luaCodec("counters")

// script works on the keys of one route. It takes an Args, and answers {word, Result, more...}.
// The word is 'ok', or one of refusals.
type script[Args, Result any] struct {
	lua    *redis.Script
	args   layout[Args]
	result layout[Result]
}

// newScript joins the prelude and the named files. The last one is the script itself.
func newScript[Args, Result any](files ...string) script[Args, Result] {
	s := script[Args, Result]{args: layoutOf[Args](), result: layoutOf[Result]()}
	source := prelude + s.args.luaReader() + s.result.luaWriter("result")
	if slices.Contains(files, "read") {
		source += foundEvents.luaWriter("found_event")
	}
	s.lua = redis.NewScript(source + luaSource("prelude", "events") + luaSource(files...))
	return s
}

// none is the Result of a script that has none.
type none struct{}

var refusals = map[string]error{
	"not_found":    store.ErrNotFound,
	"stale":        store.ErrStale,
	"key_taken":    store.ErrKeyTaken,
	"full":         store.ErrFull,
	"unknown_path": store.ErrUnknownPath,
}

// read runs a script that changes nothing.
func (sc script[Args, Result]) read(ctx context.Context, s *Store, route string, args Args) (Result, reply, error) {
	return sc.parse(sc.lua.Run(ctx, s.client, []string{s.key(route, "meta")}, sc.encode(s, &args)...))
}

// change runs a script that writes.
func (sc script[Args, Result]) change(ctx context.Context, s *Store, route string, args Args) (result Result, more reply, _ error) {
	answer, err := s.writes.run(ctx, route, sc.lua, s.key(route, "meta"), sc.encode(s, &args))
	if err != nil {
		return result, nil, err
	}
	return sc.parse(answer)
}

// encode puts the time first, or 0 for Redis's own.
func (sc script[Args, Result]) encode(s *Store, args *Args) []any {
	var now int64
	if s.now != nil {
		now = s.now().UnixMicro()
	}
	return sc.args.encode(append(make([]any, 0, 2+len(sc.args.apart)), now), args)
}

func (sc script[Args, Result]) parse(answer *redis.Cmd) (result Result, more reply, _ error) {
	values, err := answer.Slice()
	if err != nil {
		return result, nil, fmt.Errorf("redis: %w", err)
	}
	switch r := reply(values); r.text(0) {
	case "ok":
		return sc.result.decode(r.list(1)), r[2:], nil
	case "newer":
		return result, nil, store.NewerFormatError(r.number(1))
	default:
		return result, nil, refusals[r.text(0)]
	}
}

// reply is a list from Redis. An item of another type reads as the zero value.
type reply []any

func (r reply) text(i int) string {
	text, _ := r[i].(string)
	return text
}

func (r reply) number(i int) int64 {
	n, _ := r[i].(int64)
	return n
}

func (r reply) list(i int) reply {
	list, _ := r[i].([]any)
	return list
}
