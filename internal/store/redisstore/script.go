package redisstore

import (
	"context"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/idempotency"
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

// luaNumbers gives Lua all numbers that Go decides, so that none is stated twice.
var luaNumbers = map[string]int{
	"FORMAT": format, "PLAIN_FORMAT": plainFormat, "NEVER": never, "SERIAL_LEN": event.SerialLen, "HOLDER_DELIVERED_AT": event.HolderDeliveredAt + 1,
	"MAX_KNOWN_PATHS": store.MaxKnownPaths, "PROBE_CANDIDATES": store.ProbeCandidates, "MAX_BATCH_BYTES": store.MaxBatchBytes,
	"MAX_INLINE_BYTES": store.MaxInlineBytes, "MAX_BACKING_OFF": store.MaxBackingOff, "MAX_TRIM": store.MaxTrim, "MAX_REVIEWS": store.MaxReviews,
	"SHARE_FACTOR": store.ShareFactor, "STALL_AFTER": int(store.StallAfter.Microseconds()), "PATH_MEMORY": int(store.PathMemory.Microseconds()),
	"MAX_WATCHED_PATHS": store.MaxWatchedPaths, "MAX_PAUSED_PATHS": store.MaxPausedPaths, "MAX_PARKING": store.MaxParking,
	"RETIME_SLACK": int(store.RetimeSlack.Microseconds()), "BEHIND": int(event.Behind), "PARKED": int(event.Parked), "DIGEST_LEN": len(idempotency.Digest{}),
	"MAX_LIST_BYTES": store.MaxListBytes, "PERIOD_LEN": periodLen, "HOLDER_CONTENT_AT": event.HolderContentAt + 1,
	"ADDED_STATUS_BYTES": layoutOf[storedStatus]().zeroBytesFrom(firstAddedField),
	"KEEP_KEY":           int(event.KeepKey), "RELEASE_KEY": int(event.ReleaseKey), "CLAIM_KEY": int(event.ClaimKey),
	"ATTEMPT_TASK": int(event.AttemptTask), "TRIAGE_TASK": int(event.TriageTask), "ALERT_TASK": int(event.AlertTask), "ON_FAILURE_TASK": int(event.OnFailureTask),
}

// luaTexts is the same for texts. NO_PATH is the zero digest.
var luaTexts = map[string]string{"NO_PATH": strings.Repeat(`\0`, len(idempotency.Digest{})), "TRACE_SHARDS": store.TraceShards}

// withNumbers writes luaNumbers and luaTexts into a script. As variables they would be set up again for each run.
func withNumbers(source string) string {
	return regexp.MustCompile(`\b[A-Z_]+\b`).ReplaceAllStringFunc(source, func(name string) string {
		if n, ok := luaNumbers[name]; ok {
			return fmt.Sprintf("(%d)", n)
		}
		if text, ok := luaTexts[name]; ok {
			return "'" + text + "'"
		}
		return name
	})
}

// luaNames gives Lua the states, schedules and causes.
func luaNames() string {
	var kinds, sets []string
	for _, state := range event.States {
		kind := "undelivered"
		if state.Finished() {
			kind = "finished"
		} else if !state.Undelivered() {
			kind = string(state)
		}
		kinds = append(kinds, fmt.Sprintf("%s = %q", state, kind))
	}
	for task, name := range schedules {
		sets = append(sets, fmt.Sprintf("[%d] = %q", task, name))
	}
	return fmt.Sprintf("local STATES, SCHEDULES = {%s}, {%s}\nlocal function causes() return {'%s'} end\n",
		strings.Join(kinds, ", "), strings.Join(sets, ", "),
		strings.ReplaceAll(strings.Trim(fmt.Sprint(event.Causes), "[]"), " ", "', '"))
}

var prelude = luaNames() + layoutOf[storedStatus]().luaCodec("status") + layoutOf[storedCounters]().luaCodec("counters") +
	layoutOf[storedFlow]().luaCodec("flow") + layoutOf[storedLane]().luaCodec("lane") +
	layoutOf[statusHead]().luaUnpacker("status_head") + limitsLayout.luaUnpacker("limits")

// script works on the keys of one route. It takes an Args, and answers {word, Result..., more...}.
// The word is 'ok', or one of refusals.
type script[Args, Result any] struct {
	// lua builds it at its first use, which spares every command and every Caddy without Redis that time.
	lua    func() *redis.Script
	args   layout[Args]
	result layout[Result]
	limits []byte
	// stage has its key within the route.
	stage *stage
}

// within returns the script with its `limits` set.
func (sc script[Args, Result]) within(l store.Limits) script[Args, Result] {
	sc.limits = packLimits(l)
	return sc
}

// newScript joins the prelude and the named files. The last one is the script itself.
func newScript[Args, Result any](files ...string) script[Args, Result] {
	source := routeSource(files...)
	if slices.Contains(files, "read") {
		source = foundEvents.luaWriter("append_event") + source
	}
	return scriptOf[Args, Result](source)
}

// routeSource is the code that works on the route whose meta hash is KEYS[1].
func routeSource(files ...string) string {
	return luaSource("prelude", "lanes", "events") + luaSource(files...)
}

// dragonflyFlags lets a script use keys that it works out itself, which Dragonfly otherwise refuses. To Redis it is a comment.
const dragonflyFlags = "--!df flags=allow-undeclared-keys\n"

func scriptOf[Args, Result any](source string) script[Args, Result] {
	s := script[Args, Result]{args: layoutOf[Args](), result: layoutOf[Result]()}
	s.lua = sync.OnceValue(func() *redis.Script {
		return redis.NewScript(dragonflyFlags + withNumbers(prelude+s.args.luaReader()+s.result.luaWriter("append_result")+luaSource("call")+source))
	})
	return s
}

// none is the Result of a script that has none.
type none struct{}

var refusals = map[string]error{
	"not_found":      store.ErrNotFound,
	"stale":          store.ErrStale,
	"key_taken":      store.ErrKeyTaken,
	"full":           store.ErrFull,
	"unknown_path":   store.ErrUnknownPath,
	"no_body":        errNoBody,
	"too_many_paths": store.ErrTooManyPaths,
}

// read runs a script that changes nothing.
func (sc script[Args, Result]) read(ctx context.Context, s *Store, route string, args Args) (result Result, more reply, _ error) {
	home, err := s.home(ctx, route)
	if err != nil {
		return result, nil, err
	}
	return sc.parse(sc.lua().Run(ctx, s.client, []string{s.key(home, "meta")}, sc.encode(s, args)...))
}

// change runs a script that writes.
func (sc script[Args, Result]) change(ctx context.Context, s *Store, route string, args ...Args) (result Result, more reply, _ error) {
	home, err := s.home(ctx, route)
	if err != nil {
		return result, nil, err
	}
	c := &command{script: sc.lua(), key: s.key(home, "meta"), args: sc.encode(s, args...)}
	if sc.stage != nil {
		c.stage = &stage{key: s.key(home, sc.stage.key), body: sc.stage.body}
	}
	answer, err := s.writes.run(ctx, home, c)
	if err != nil {
		return result, nil, err
	}
	return sc.parse(answer)
}

// sharedArgs counts the arguments that all calls of a run share: the time, or 0 for Redis's own, and the limits.
const sharedArgs = 2

func limitsIn(args []any) []byte { return args[1].([]byte) }

func (sc script[Args, Result]) encode(s *Store, args ...Args) []any {
	var now int64
	if s.now != nil {
		now = s.now().UnixMicro()
	}
	encoded := append(make([]any, 0, sharedArgs+len(args)*sc.args.width()), now, sc.limits)
	for i := range args {
		encoded = sc.args.encode(encoded, &args[i])
	}
	return encoded
}

func (sc script[Args, Result]) parse(answer *redis.Cmd) (result Result, more reply, _ error) {
	values, err := answer.Slice()
	if err != nil {
		return result, nil, scriptError(err)
	}
	switch r := reply(values); r.text(0) {
	case "ok":
		return sc.result.decode(r[1:]), r[1+sc.result.width():], nil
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
