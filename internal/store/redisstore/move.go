package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

var restoreScript = redis.NewScript(luaSource("restore"))

// RestoreEntries implements store.Target.
func (s *Store) RestoreEntries(ctx context.Context, route string, entries []store.Entry) error {
	var writes errgroup.Group
	writes.SetLimit(maxPipeline)
	for _, entry := range entries {
		writes.Go(func() (err error) {
			if route == "" {
				_, err = s.Swap(ctx, store.Swap{Key: entry.Key, New: entry.Value, TTL: entry.TTL})
				return err
			}
			ttl := (entry.TTL + time.Millisecond - 1).Milliseconds()
			_, err = s.write(ctx, route, restoreScript, s.key(route, "k:"+slotName(entry.Key)), []any{"slot", entry.Value, ttl})
			return err
		})
	}
	return writes.Wait()
}

// RestoreReviews implements store.Target.
func (s *Store) RestoreReviews(ctx context.Context, route string, reviews []event.Review) error {
	args := []any{"reviews"}
	for _, review := range reviews {
		encoded, err := store.Change{Review: &review}.EncodeReview()
		if err != nil {
			return err
		}
		args = append(args, encoded)
	}
	_, err := s.write(ctx, route, restoreScript, s.key(route, "reviews"), args)
	return err
}
