package redisstore

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// call is one run of a script, or one MGET, for one command or for several.
type call struct {
	commands []*command
	result   *redis.Cmd
	staged   *redis.IntCmd
	err      error
}

// takesMany reports whether a script takes the arguments of several commands in one run,
// in which they share the reading and writing of counters and indexes.
func takesMany(script *redis.Script) bool {
	return script == admitScript.lua() || script == applyScript.lua()
}

// canJoin compares the limits too: for a moment after a reload, a route has two sets of them.
func (c *command) canJoin(other *call) bool {
	first := other.commands[0]
	return c.script == first.script && (c.script == nil || takesMany(c.script) && bytes.Equal(limitsIn(c.args), limitsIn(first.args)))
}

// merge may reorder commands, as their callers all wait at once.
func merge(commands []*command) (calls []*call) {
	for _, c := range commands {
		i := slices.IndexFunc(calls, c.canJoin)
		if i < 0 {
			i, calls = len(calls), append(calls, new(call))
		}
		calls[i].commands = append(calls[i].commands, c)
	}
	return calls
}

// queue adds the call to a pipeline.
func (c *call) queue(ctx context.Context, pipe redis.Pipeliner, eval evaluator) {
	first := c.commands[0]
	if first.stage != nil {
		c.staged = first.stage.queue(ctx, pipe)
	}
	if first.script != nil {
		c.result = eval(first.script, ctx, pipe, []string{first.key}, c.args()...)
		return
	}
	args := append(make([]any, 0, 1+len(c.commands)), "mget")
	for _, command := range c.commands {
		args = append(args, command.key)
	}
	c.result = pipe.Do(ctx, args...)
}

func (c *call) args() []any {
	first := c.commands[0].args
	args := append(make([]any, 0, len(c.commands)*len(first)), first...)
	for _, command := range c.commands[1:] {
		args = append(args, command.args[sharedArgs:]...)
	}
	return args
}

// refusedTogether reports whether a full Redis has refused, untouched, commands of which it may take some.
func (c *call) refusedTogether() bool {
	return len(c.commands) > 1 && c.err != nil && strings.Contains(c.err.Error(), "OOM ")
}

// answer gives each command its own part of the result. The parts are of one width, and in one list, since Redis is slow to send nested ones.
func (c *call) answer() {
	var parts reply
	script := c.commands[0].script
	if c.err == nil && (script == nil || takesMany(script)) {
		parts, _ = c.result.Val().([]any)
	}
	for i, command := range c.commands {
		command.result, command.err = c.result, c.err
		if script == nil && i < len(parts) {
			command.result = redis.NewCmdResult(parts[i], nil)
		} else if len(parts) > 0 && parts.text(0) == "each" {
			width := (len(parts) - 1) / len(c.commands)
			command.result = redis.NewCmdResult([]any(parts[1+i*width:][:width]), nil)
		}
		close(command.done)
	}
}
