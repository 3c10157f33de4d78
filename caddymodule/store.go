package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/engine"
)

func init() { redis.SetLogger(redisLog{}) }

// redisLog keeps go-redis's plain-text lines out of a JSON log.
type redisLog struct{}

func (redisLog) Printf(_ context.Context, format string, args ...any) {
	caddy.Log().Named("redis").Sugar().Debugf(format, args...)
}

// StoreConfig chooses a store. Set redis or file. The other fields are for Redis.
type StoreConfig struct {
	// A Redis URL, such as redis://localhost:6379/0. It may be a placeholder.
	Redis string `json:"redis,omitempty"`
	// The path of a bbolt file.
	File string `json:"file,omitempty"`

	// What every key starts with. Default: "hookguard:".
	Prefix string `json:"prefix,omitempty"`
	// How many replicas must confirm a write before a 2xx or an attempt. Default: 0.
	WaitReplicas int `json:"wait_replicas,omitempty"`
	// A PEM file of the authorities to trust. Default: the system's.
	TLSCA string `json:"tls_ca,omitempty"`
	// PEM files of a client certificate and its key.
	TLSCert string `json:"tls_cert,omitempty"`
	TLSKey  string `json:"tls_key,omitempty"`
	// A file store to move into Redis. Default: the one that this Caddy last used.
	Import string `json:"import_file,omitempty"`
}

func (c *StoreConfig) check() error {
	switch {
	case c == nil:
		return nil
	case (c.Redis == "") == (c.File == ""):
		return errors.New("store needs one of redis <url> and file <path>")
	case c.File != "" && *c != StoreConfig{File: c.File}:
		return errors.New("store file takes no other setting")
	case c.Redis != "" && !hasPlaceholder(c.Redis):
		if err := (engine.Location{Redis: c.Redis}).Check(); err != nil {
			return err
		}
	}
	return within("wait_replicas", c.WaitReplicas, 1, 100)
}

func dataFile(name string) string { return filepath.Join(caddy.AppDataDir(), "hookguard", name) }

func defaultFile() string { return dataFile("events.db") }

// places fills in the placeholders of the options that say where events are kept.
func (a *App) places() (p engine.Places, err error) {
	c, l := cmp.Or(a.Store, &StoreConfig{File: defaultFile()}), &p.Store
	p.DefaultFile, l.Replicas = defaultFile(), c.WaitReplicas
	err = errors.Join(
		resolveGiven(&l.Redis, "store redis", c.Redis), resolveFile(&l.File, "store file", c.File), resolveGiven(&l.Prefix, "prefix", c.Prefix),
		resolveGiven(&l.TLS.CA, "tls_ca", c.TLSCA), resolveGiven(&l.TLS.Cert, "tls_cert", c.TLSCert), resolveGiven(&l.TLS.Key, "tls_key", c.TLSKey),
		resolveGiven(&p.ImportFile, "import_file", c.Import), resolveFile(&p.SpoolFile, "spool_file", cmp.Or(a.SpoolFile, dataFile("spool.db"))))
	if err != nil {
		return p, err
	}
	if _, err := os.Stat(p.ImportFile); p.ImportFile != "" && err != nil {
		return p, fmt.Errorf("import_file: %s does not exist: correct the path, or remove the line once the move is done", p.ImportFile)
	}
	if err := (engine.Location{File: p.SpoolFile}).Check(); err != nil {
		return p, fmt.Errorf("spool_file: %w", err)
	}
	if p.SpoolFile == l.File {
		return p, errors.New("spool_file is the store's own file: name another")
	}
	return p, placed(c.Redis, l.Check())
}

func resolveFile(into *string, option, value string) (err error) {
	if err = resolveGiven(into, option, value); err == nil && value != "" {
		*into, err = filepath.Abs(*into)
	}
	return err
}

func (a *App) parseStore(p parser) error {
	c := new(StoreConfig)
	a.Store = c
	p.NextArg()
	switch p.Val() {
	case "file":
		return value(p, &c.File, "a path", asText)()
	case "redis":
		if err := value(p, &c.Redis, "a URL such as redis://localhost:6379", asText)(); err != nil {
			return err
		}
		return p.block(map[string]option{
			"prefix":        p.text(&c.Prefix),
			"wait_replicas": count(p, &c.WaitReplicas),
			"tls_ca":        p.text(&c.TLSCA),
			"tls_cert":      p.text(&c.TLSCert),
			"tls_key":       p.text(&c.TLSKey),
			"import_file":   p.text(&c.Import),
		})
	}
	return p.Err("write store redis <url>, or store file <path>")
}
