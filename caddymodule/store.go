package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
)

func init() { redis.SetLogger(redisLog{}) }

// redisLog keeps go-redis's plain-text lines out of a JSON log.
type redisLog struct{}

func (redisLog) Printf(_ context.Context, format string, args ...any) {
	caddy.Log().Named("redis").Sugar().Debugf(format, args...)
}

// StoreConfig chooses a store. Set one field.
type StoreConfig struct {
	// A Redis URL, such as redis://localhost:6379/0. It may be a placeholder.
	Redis string `json:"redis,omitempty"`
	// The path of a bbolt file.
	File string `json:"file,omitempty"`
}

func (c *StoreConfig) check() error {
	switch {
	case c == nil:
		return nil
	case (c.Redis == "") == (c.File == ""):
		return errors.New("store needs one of redis <url> and file <path>")
	case c.Redis != "" && !hasPlaceholder(c.Redis):
		return redisstore.CheckURL(c.Redis)
	}
	return nil
}

func (c *StoreConfig) resolve() (l location, err error) {
	if c == nil {
		c = &StoreConfig{File: filepath.Join(caddy.AppDataDir(), "hookguard", "events.db")}
	}
	if c.Redis != "" {
		if l.redis, err = resolve("store redis", c.Redis); err != nil {
			return l, err
		}
		return l, placed(c.Redis, redisstore.CheckURL(l.redis))
	}
	if l.file, err = resolve("store file", c.File); err != nil {
		return l, err
	}
	if info, err := os.Stat(l.file); err == nil && info.IsDir() {
		return l, fmt.Errorf("store file: %s is a directory: name a file in it", l.file)
	}
	l.file, err = filepath.Abs(l.file)
	return l, err
}

// location is a resolved StoreConfig. Configurations with the same one share a hub.
type location struct{ redis, file string }

var hubs = caddy.NewUsagePool()

type pooledHub struct{ *delivery.Hub }

func (h pooledHub) Destruct() error { return h.Store().Close() }

func (l location) open() (*delivery.Hub, error) {
	pooled, _, err := hubs.LoadOrNew(l, func() (caddy.Destructor, error) {
		s, err := l.newStore()
		if err != nil {
			return nil, fmt.Errorf("opening the store: %w", err)
		}
		return pooledHub{delivery.NewHub(s)}, nil
	})
	if err != nil {
		return nil, err
	}
	return pooled.(pooledHub).Hub, nil
}

func (l location) newStore() (store.Store, error) {
	if l.redis != "" {
		return redisstore.Open(redisstore.Options{URL: l.redis})
	}
	return filestore.Open(filestore.Options{Path: l.file})
}

func (l location) close() error {
	_, err := hubs.Delete(l)
	return err
}
