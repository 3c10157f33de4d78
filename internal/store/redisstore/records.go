package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

var swapScript = redis.NewScript(luaSource("swap"))

func (s *Store) recordKey(key idempotency.Digest) string { return s.prefix + "record:" + keyName(key) }

// Load implements store.Records.
func (s *Store) Load(ctx context.Context, key idempotency.Digest) (string, error) {
	value, err := s.client.Get(ctx, s.recordKey(key)).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return "", fmt.Errorf("redis: %w", err)
	}
	return value, nil
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, swap store.Swap) (string, error) {
	result, err := s.writes.run(ctx, "", &command{
		script: swapScript, key: s.recordKey(swap.Key), args: []any{swap.Old, swap.New, max(swap.TTL.Milliseconds(), 1), swap.Claim},
	})
	if err != nil {
		return "", err
	}
	return result.Text()
}
