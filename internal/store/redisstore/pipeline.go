package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxPipeline = 256
	// A larger command travels alone, so that it holds up no others.
	maxSharedBytes = 256 << 10
	// maxPipelineBytes keeps the scripts of one pipeline from holding up Redis.
	maxPipelineBytes = 4 << 20
	// pipelineTimeout ends a pipeline whose callers have given up.
	pipelineTimeout = 2500 * time.Millisecond
	replicaTimeout  = 2 * time.Second
)

var barrierSource = luaSource("barrier")

// command is one script that waits for its pipeline.
type command struct {
	ctx    context.Context
	script *redis.Script
	key    string
	args   []any

	result *redis.Cmd
	err    error
	done   chan struct{}
}

// lane lets the writes to one route that arrive during a round trip share the
// next, and its wait for replicas. A lost shard so holds up only its own routes.
type lane struct {
	mu      sync.Mutex
	waiting []*command
	busy    bool
}

// write runs a script that changes a route's keys, or for the route "" one record.
func (s *Store) write(ctx context.Context, route string, script *redis.Script, key string, args []any) (*redis.Cmd, error) {
	c := &command{ctx: ctx, script: script, key: key, args: args, done: make(chan struct{})}
	switch {
	case route == "":
		s.send(ctx, s.key(key, "barrier"), []*command{c}) // on the record's shard, and under the prefix that an ACL allows
	case size(args) > maxSharedBytes:
		s.send(ctx, s.key(route, "barrier"), []*command{c})
	default:
		s.enqueue(route, c)
	}
	select {
	case <-c.done:
		if c.err != nil {
			return nil, fmt.Errorf("redis: %w", c.err)
		}
		return c.result, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("redis: %w", ctx.Err())
	}
}

func size(args []any) (total int) {
	for _, arg := range args {
		if data, ok := arg.([]byte); ok {
			total += len(data)
		}
	}
	return total
}

func (s *Store) enqueue(route string, c *command) {
	stored, ok := s.lanes.Load(route)
	if !ok {
		stored, _ = s.lanes.LoadOrStore(route, new(lane))
	}
	l := stored.(*lane)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, c); !l.busy {
		l.busy = true
		go s.drain(l, s.key(route, "barrier"))
	}
}

func (s *Store) drain(l *lane, barrier string) {
	for commands := l.take(); len(commands) > 0; commands = l.take() {
		ctx, cancel := context.WithTimeout(context.Background(), pipelineTimeout)
		s.send(ctx, barrier, commands)
		cancel()
	}
}

// take returns the next commands whose callers still wait. With none, the lane is idle.
func (l *lane) take() (commands []*command) {
	runtime.Gosched() // goroutines that are about to write get to share this round trip
	l.mu.Lock()
	defer l.mu.Unlock()
	for bytes := 0; len(l.waiting) > 0 && len(commands) < maxPipeline && bytes < maxPipelineBytes; {
		if c := l.waiting[0]; c.ctx.Err() == nil {
			commands, bytes = append(commands, c), bytes+size(c.args)
		}
		l.waiting[0], l.waiting = nil, l.waiting[1:]
	}
	l.busy = len(commands) > 0
	return commands
}

func (s *Store) send(ctx context.Context, barrier string, commands []*command) {
	s.run(ctx, barrier, merge(commands))
}

func (s *Store) run(ctx context.Context, barrier string, calls []*call) {
	s.pipe(ctx, barrier, calls, (*redis.Script).EvalSha)
	var unknown, apart []*call
	for _, c := range calls {
		if c.err != nil && redis.HasErrorPrefix(c.err, "NOSCRIPT") {
			unknown = append(unknown, c)
		}
	}
	if len(unknown) > 0 {
		s.pipe(ctx, barrier, unknown, (*redis.Script).Eval)
	}
	for _, c := range calls {
		if !c.refusedTogether() {
			c.answer()
			continue
		}
		for _, alone := range c.commands {
			apart = append(apart, &call{commands: []*command{alone}})
		}
	}
	if len(apart) > 0 {
		s.run(ctx, barrier, apart)
	}
}

type evaluator func(*redis.Script, context.Context, redis.Scripter, []string, ...any) *redis.Cmd

func (s *Store) pipe(ctx context.Context, barrier string, calls []*call, eval evaluator) {
	var (
		node redis.Cmdable = s.client
		err  error
	)
	cluster, clustered := s.client.(*redis.ClusterClient)
	if clustered && s.replicas > 0 {
		// WAIT names no key, and counts only for its own connection.
		node, err = cluster.MasterForKey(ctx, barrier)
	}
	if err == nil {
		pipe := node.Pipeline()
		for _, c := range calls {
			first := c.commands[0]
			c.result = eval(first.script, ctx, pipe, []string{first.key}, c.args()...)
		}
		err = s.exec(ctx, pipe, barrier)
	}
	for _, c := range calls {
		if c.err = err; c.result != nil && c.result.Err() != nil {
			c.err = c.result.Err()
		}
		if c.err != nil && clustered {
			cluster.ReloadState(ctx)
		}
	}
}

// exec returns an error that fails every command, whatever its own reply.
func (s *Store) exec(ctx context.Context, pipe redis.Pipeliner, barrier string) error {
	var fence, wait *redis.Cmd
	if s.replicas > 0 {
		// A script that wrote nothing may have read a claim that no replica has yet.
		fence = pipe.Eval(ctx, barrierSource, []string{barrier})
		wait = pipe.Do(ctx, "WAIT", s.replicas, replicaTimeout.Milliseconds())
	}
	// A reply from Redis concerns one command only.
	if _, err := pipe.Exec(ctx); err != nil && !errors.As(err, new(redis.Error)) {
		return err
	}
	if wait == nil {
		return nil
	}
	reached, err := wait.Int()
	if err = cmp.Or(fence.Err(), err); err == nil && reached < s.replicas {
		err = fmt.Errorf("%d of %d replicas confirmed the write in time", reached, s.replicas)
	}
	return err
}
