package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/store"
)

// Lua hashes and copies every argument. So a body over maxScriptBody is written to a hash of its own, just
// ahead of the script, which makes that the event's. It is sent only once the script has asked for it.
const (
	maxScriptBody = 64 << 10
	// stageLife ends a body whose script never came.
	stageLife = 5 * time.Minute
)

var errNoBody = errors.New("redis: the body was gone before its event could be stored")

// stage is a body on its way.
type stage struct {
	key  string
	body []byte
}

// queue returns the command that writes the body.
func (st *stage) queue(ctx context.Context, pipe redis.Pipeliner) *redis.IntCmd {
	pipe.HSet(ctx, st.key, "body", "") // so that it expires, wherever the connection is cut
	pipe.Expire(ctx, st.key, stageLife)
	defer pipe.Expire(ctx, st.key, stageLife) // in case the first found no key, or the transfer outlasted it
	return pipe.HSet(ctx, st.key, "body", st.body)
}

func (s *Store) admitLarge(ctx context.Context, l store.Limits, route string, args loneArgs) (admitResult, error) {
	body, script := args.Body, admitScript.within(l)
	args.Body, args.Staged = nil, len(body)
	r, _, err := script.change(ctx, s, route, args)
	if errors.Is(err, errNoBody) {
		script.stage = &stage{key: "s:" + args.Serial, body: body}
		r, _, err = script.change(ctx, s, route, args)
	}
	return r, err
}
