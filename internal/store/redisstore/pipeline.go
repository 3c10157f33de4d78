package redisstore

import (
	"cmp"
	"context"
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

// command is one script, or with none a read of its key, that waits for its pipeline.
type command struct {
	ctx    context.Context
	script *redis.Script
	key    string
	args   []any
	// stage, if set, is written first.
	stage *stage

	result *redis.Cmd
	err    error
	done   chan struct{}
}

// lane lets the writes and key lookups of one route that arrive during a round trip share
// the next, and its wait for replicas. A lost shard so holds up only its own routes.
type lane struct {
	mu      sync.Mutex
	waiting []*command
	busy    bool
}

// pipeliner sends commands, and waits for the replicas.
type pipeliner struct {
	connection
	// lanes has a *lane for each route.
	lanes sync.Map
}

// run runs a command on a route's keys, or with no home on one record.
func (w *pipeliner) run(ctx context.Context, route home, c *command) (*redis.Cmd, error) {
	c.ctx, c.done = ctx, make(chan struct{})
	switch {
	case route == "":
		w.send(ctx, w.client, w.key(ownHome(c.key), "barrier"), []*command{c}) // on the record's shard, and under the prefix that an ACL allows
	case c.stage != nil || size(c.args) > maxSharedBytes:
		w.send(ctx, w.bulk, w.key(route, "barrier"), []*command{c})
	default:
		w.enqueue(route, c)
	}
	select {
	case <-c.done:
		if c.err != nil {
			return nil, scriptError(c.err)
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

func (w *pipeliner) enqueue(route home, c *command) {
	stored, ok := w.lanes.Load(route)
	if !ok {
		stored, _ = w.lanes.LoadOrStore(route, new(lane))
	}
	l := stored.(*lane)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, c)
	if !l.busy {
		l.busy = true
		go w.drain(l, w.key(route, "barrier"))
	}
}

func (w *pipeliner) drain(l *lane, barrier string) {
	for commands := l.take(); len(commands) > 0; commands = l.take() {
		ctx, cancel := context.WithTimeout(context.Background(), pipelineTimeout)
		w.send(ctx, w.client, barrier, commands)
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

func (w *pipeliner) send(ctx context.Context, client redis.UniversalClient, barrier string, commands []*command) {
	w.runCalls(ctx, client, barrier, merge(commands))
}

func (w *pipeliner) runCalls(ctx context.Context, client redis.UniversalClient, barrier string, calls []*call) {
	w.pipe(ctx, client, barrier, calls, (*redis.Script).EvalSha)
	var unknown, apart []*call
	for _, c := range calls {
		if c.err != nil && redis.HasErrorPrefix(c.err, "NOSCRIPT") {
			unknown = append(unknown, c)
		}
	}
	if len(unknown) > 0 {
		w.pipe(ctx, client, barrier, unknown, (*redis.Script).Eval)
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
		w.runCalls(ctx, client, barrier, apart)
	}
}

type evaluator func(*redis.Script, context.Context, redis.Scripter, []string, ...any) *redis.Cmd

func (w *pipeliner) pipe(ctx context.Context, client redis.UniversalClient, barrier string, calls []*call, eval evaluator) {
	var (
		node redis.Cmdable = client
		err  error
	)
	cluster, clustered := client.(*redis.ClusterClient)
	if clustered && w.replicas > 0 {
		// WAIT names no key, and counts only for its own connection.
		node, err = cluster.MasterForKey(ctx, barrier)
	}
	if err == nil {
		pipe := node.Pipeline()
		for _, c := range calls {
			c.queue(ctx, pipe, eval)
		}
		err = w.exec(ctx, pipe, barrier)
	}
	for _, c := range calls {
		c.err = err
		if c.result != nil && c.result.Err() != nil {
			c.err = c.result.Err()
		} else if c.staged != nil && c.staged.Err() != nil {
			c.err = c.staged.Err()
		}
		if c.err != nil && clustered {
			cluster.ReloadState(ctx)
		}
	}
}

// exec returns an error that fails every command, whatever its own reply.
func (w *pipeliner) exec(ctx context.Context, pipe redis.Pipeliner, barrier string) error {
	var fence, wait *redis.Cmd
	if w.replicas > 0 {
		// A script that wrote nothing may have read a claim that no replica has yet.
		fence = pipe.Eval(ctx, barrierSource, []string{barrier})
		wait = pipe.Do(ctx, "WAIT", w.replicas, replicaTimeout.Milliseconds())
	}
	// A reply from Redis concerns one command only.
	if _, err := pipe.Exec(ctx); err != nil && !refused(err) {
		return err
	}
	if wait == nil {
		return nil
	}
	reached, err := wait.Int()
	if refused(err) {
		err = fmt.Errorf("wait_replicas needs the command WAIT: %w", err)
	}
	if err = cmp.Or(fence.Err(), err); err == nil && reached < w.replicas {
		err = fmt.Errorf("%d of %d replicas confirmed the write in time", reached, w.replicas)
	}
	return err
}
