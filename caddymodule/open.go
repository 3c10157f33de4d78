package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
)

// hubs shares each store, by its resolved configuration, across reloads.
var hubs = caddy.NewUsagePool()

type pooledHub struct{ *delivery.Hub }

func (h pooledHub) Destruct() error { return h.Store().Close() }

// opened lists the stores that one engine holds.
type opened []StoreConfig

func (o *opened) open(c StoreConfig) (*delivery.Hub, error) {
	pooled, _, err := hubs.LoadOrNew(c, func() (caddy.Destructor, error) {
		s, err := c.newStore()
		if err != nil {
			return nil, fmt.Errorf("opening the store: %w", err)
		}
		return pooledHub{delivery.NewHub(s)}, nil
	})
	if err != nil {
		return nil, err
	}
	*o = append(*o, c)
	return pooled.(pooledHub).Hub, nil
}

func (o opened) close() (errs error) {
	for _, c := range o {
		_, err := hubs.Delete(c)
		errs = errors.Join(errs, err)
	}
	return errs
}

func (c StoreConfig) newStore() (store.Store, error) {
	if c.File != "" {
		return filestore.Open(filestore.Options{Path: c.File})
	}
	options, err := c.redisOptions()
	if err != nil {
		return nil, err
	}
	return redisstore.Open(options)
}

// lastFileNote names the file store that was last used, for a later move to
// Redis. Each command line has its own, since two services can share a data directory.
func lastFileNote() string {
	dir, _ := os.Getwd()
	service := idempotency.Sum(append([]string{dir}, os.Args[1:]...)...)
	return dataFile(fmt.Sprintf("last-file-%x", service[:6]))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openEngine opens the store, the spool, and any file store that is left to move.
func (a *App) openEngine() (_ *delivery.Engine, stores opened, err error) {
	config := a.config
	hub, err := stores.open(a.location)
	if err == nil {
		config.Spool, err = a.openSpool(&stores)
	}
	if err == nil {
		config.Former, err = a.openFormer(&stores)
	}
	if err != nil {
		return nil, nil, errors.Join(err, stores.close())
	}
	return delivery.New(hub, config), stores, nil
}

// openSpool also opens one that is no longer wanted, which may hold events.
func (a *App) openSpool(stores *opened) (store.Store, error) {
	wanted := false
	for _, r := range a.config.Routes {
		wanted = wanted || r.Spool
	}
	if !wanted && !exists(a.spool.File) {
		return nil, nil
	}
	hub, err := stores.open(a.spool)
	if err == nil {
		return hub.Store(), nil
	}
	if !wanted {
		a.config.Log.Warn("leaving an old spool undrained", zap.Error(err))
		return nil, nil
	}
	return nil, fmt.Errorf("spool_file: %w", err)
}

func (a *App) openFormer(stores *opened) (*delivery.Hub, error) {
	if a.location.File != "" {
		// Without the note, a move needs import_file. That is no reason not to start.
		_ = os.MkdirAll(filepath.Dir(lastFileNote()), 0o700)
		_ = os.WriteFile(lastFileNote(), []byte(a.location.File), 0o600)
		return nil, nil
	}
	last, _ := os.ReadFile(lastFileNote())
	path, err := filepath.Abs(cmp.Or(a.location.Import, string(last), dataFile("events.db")))
	if err != nil || !exists(path) {
		return nil, err
	}
	var former opened
	hub, err := former.open(StoreConfig{File: path})
	if errors.Is(err, filestore.ErrLocked) && a.location.Import == "" && len(last) == 0 {
		a.config.Log.Warn("not moving a file store into Redis, as another process is using it", zap.String("path", path))
		return nil, nil
	}
	if err != nil {
		// Serving without its keys would run copies of its events again.
		return nil, fmt.Errorf("moving the file store into Redis: %w", err)
	}
	if empty, err := isEmpty(hub.Store().(store.Source)); err != nil || empty && hub.Idle() {
		return nil, errors.Join(err, former.close())
	}
	*stores = append(*stores, former...)
	return hub, nil
}

func isEmpty(file store.Source) (bool, error) {
	routes, routesErr := file.Routes(context.Background())
	records, recordsErr := file.Entries("", nil, 1)
	return len(routes)+len(records) == 0, errors.Join(routesErr, recordsErr)
}
