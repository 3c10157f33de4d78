// Package redisstore keeps events in Redis, for any number of instances.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/hookguard/hookguard/internal/store"
)

// Options configure a Store.
type Options struct {
	URL string
	// Now replaces Redis's clock in tests.
	Now func() time.Time
}

// Store implements store.Store.
type Store struct {
	client redis.UniversalClient
	prefix string
	now    func() time.Time
	grace  store.Grace
}

// Open returns a store without connecting, so that Redis may be down at the start.
func Open(o Options) (*Store, error) {
	options, err := parseURL(o.URL)
	if err != nil {
		return nil, err
	}
	return &Store{client: redis.NewClient(options), prefix: "hookguard:", now: o.Now}, nil
}

// CheckURL reports what is wrong with a Redis URL, without repeating it.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

func parseURL(text string) (*redis.Options, error) {
	options, err := redis.ParseURL(text)
	if err != nil {
		// The parser's error can quote the password.
		return nil, errors.New("the Redis URL is malformed: write redis://[user:password@]host:port/db, or rediss:// for TLS, and percent-encode the password")
	}
	options.ContextTimeoutEnabled = true
	options.DialerRetries = 1
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return options, nil
}

// Close implements store.Store.
func (s *Store) Close() error { return s.client.Close() }

func (s *Store) key(route, name string) string { return s.prefix + "{" + route + "}:" + name }

// Risks implements store.Configurable.
func (s *Store) Risks(ctx context.Context) ([]string, error) {
	// INFO, because managed services often forbid CONFIG.
	info, err := s.client.Info(ctx).Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	has := func(line string) bool { return strings.Contains(info, "\n"+line+"\r") }
	var risks []string
	if !has("maxmemory_policy:noeviction") && !has("maxmemory:0") {
		risks = append(risks, "Redis may evict events and keys when it is full: set maxmemory-policy noeviction")
	}
	if has("aof_enabled:0") {
		risks = append(risks, "Redis has no append-only file, so a crash loses every event since its last snapshot: set appendonly yes")
	} else if fsync, _ := s.client.ConfigGet(ctx, "appendfsync").Result(); fsync["appendfsync"] == "no" {
		risks = append(risks, "Redis leaves fsync to the kernel, so a power cut can lose half a minute of events: set appendfsync everysec or always")
	}
	return risks, nil
}
