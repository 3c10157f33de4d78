package n8nrun

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// listEvery keeps all instances together below 8 list calls a second, even if one is sent late.
const listEvery = 150 * time.Millisecond

var listTurn = idempotency.Sum("n8n list turn")

// NewMirror returns a mirror whose list calls take turns with those of every instance on the store. It returns nil without an api.
func NewMirror(c *worker.Client, api *n8n.Client) *n8n.Mirror {
	if api == nil {
		return nil
	}
	return n8n.NewMirror(api.Paced(func(ctx context.Context) error {
		for token := event.NewToken(); ; {
			if won, err := claim(c, store.Swap{Key: listTurn, New: token, TTL: listEvery}); won || err != nil {
				return err
			}
			// At random, so that no instance keeps coming second.
			if !worker.Sleep(ctx, listEvery/5+rand.N(listEvery/5)) {
				return ctx.Err()
			}
		}
	}))
}

func claim(c *worker.Client, swap store.Swap) (won bool, err error) {
	err = c.Call("", func(ctx context.Context) error {
		stored, err := c.Swap(ctx, swap)
		won = err == nil && stored == swap.New
		return err
	})
	return won, err
}

func load(c *worker.Client, key idempotency.Digest) (stored string, err error) {
	err = c.Call("", func(ctx context.Context) (err error) {
		stored, err = c.Load(ctx, key)
		return err
	})
	return stored, err
}

// leadFor is how long work waits after its leader has died.
const leadFor = 3 * time.Second

// lead runs work if no other instance is doing the work of that name, and ends its context if another takes over.
// Two leaders at once cost calls to n8n, and do no other harm.
func lead(ctx context.Context, c *worker.Client, name idempotency.Digest, work func(context.Context)) {
	token := event.NewToken()
	if won, _ := claim(c, store.Swap{Key: name, New: token, TTL: leadFor}); !won {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	released := make(chan struct{})
	go func() {
		defer close(released)
		for worker.Sleep(ctx, leadFor/3) {
			if won, _ := claim(c, store.Swap{Key: name, Old: token, New: token, TTL: leadFor}); !won {
				cancel()
			}
		}
		_, _ = claim(c, store.Swap{Key: name, Old: token}) // or else it expires
	}()
	work(ctx)
	cancel()
	<-released
}
