package caddymodule

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/internal/store/redisstore"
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
		if err := (redisstore.Options{URL: c.Redis}).Check(); err != nil {
			return err
		}
	}
	return within("wait_replicas", c.WaitReplicas, 1, 100)
}

func dataFile(name string) string { return filepath.Join(caddy.AppDataDir(), "hookguard", name) }

// resolve returns the configuration with its placeholders filled in, which is what identifies a store.
func (c *StoreConfig) resolve() (l StoreConfig, err error) {
	if c == nil {
		c = &StoreConfig{File: dataFile("events.db")}
	}
	l = *c
	for option, field := range map[string]*string{
		"store redis": &l.Redis, "store file": &l.File, "prefix": &l.Prefix, "tls_ca": &l.TLSCA, "tls_cert": &l.TLSCert, "tls_key": &l.TLSKey, "import_file": &l.Import,
	} {
		if *field != "" {
			if *field, err = resolve(option, *field); err != nil {
				return l, err
			}
		}
	}
	if l.Import != "" && !exists(l.Import) {
		return l, fmt.Errorf("import_file: %s does not exist: correct the path, or remove the line once the move is done", l.Import)
	}
	if l.Redis != "" {
		options, err := l.redisOptions()
		if err == nil {
			err = options.Check()
		}
		return l, placed(c.Redis, err)
	}
	if info, err := os.Stat(l.File); err == nil && info.IsDir() {
		return l, fmt.Errorf("%s is a directory: name a file in it", l.File)
	}
	l.File, err = filepath.Abs(l.File)
	return l, err
}

func (c StoreConfig) redisOptions() (redisstore.Options, error) {
	o := redisstore.Options{URL: c.Redis, Prefix: c.Prefix, Replicas: c.WaitReplicas}
	if c.TLSCA+c.TLSCert+c.TLSKey == "" {
		return o, nil
	}
	o.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if c.TLSCA != "" {
		authorities, err := os.ReadFile(c.TLSCA)
		if o.TLS.RootCAs = x509.NewCertPool(); err != nil || !o.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return o, fmt.Errorf("tls_ca: %s is not a readable file of PEM certificates", c.TLSCA)
		}
	}
	if c.TLSCert+c.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return o, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		o.TLS.Certificates = []tls.Certificate{pair}
	}
	return o, nil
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
