package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/tlsfiles"
)

// Location says where a store is. It sets File, or else Redis. Equal locations are one store.
type Location struct {
	// File is an absolute path.
	File string

	Redis, Prefix string
	Replicas      int
	TLS           tlsfiles.Files
}

func (l Location) redisOptions() (o redisstore.Options, err error) {
	o = redisstore.Options{URL: l.Redis, Prefix: l.Prefix, Replicas: l.Replicas}
	if l.TLS != (tlsfiles.Files{}) {
		o.TLS, err = l.TLS.Load("tls_")
	}
	return o, err
}

// Check reports what is wrong with a location, and opens nothing.
func (l Location) Check() error {
	if l.File != "" {
		if info, err := os.Stat(l.File); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a directory: name a file in it", l.File)
		}
		return nil
	}
	options, err := l.redisOptions()
	if err != nil {
		return err
	}
	return options.Check()
}

// Open opens the store at the location.
func (l Location) Open() (*Backend, error) {
	s, err := l.openStore()
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return NewBackend(s), nil
}

func (l Location) openStore() (store.Store, error) {
	if l.File != "" {
		return filestore.Open(filestore.Options{Path: l.File})
	}
	options, err := l.redisOptions()
	if err != nil {
		return nil, err
	}
	return redisstore.Open(options)
}

// Pool keeps each location open for as long as any configuration uses it.
type Pool interface {
	Acquire(Location) (*Backend, error)
	Release(Location) error
}

// Places are where a configuration keeps its events.
type Places struct {
	Store     Location
	SpoolFile string
	// ImportFile, if set, names the file to move into Redis. Otherwise that is the one that
	// this service last used, or DefaultFile.
	ImportFile, DefaultFile string
}

// Open opens the store, the spool, and any file that is left to move. The engine's Close gives them back.
func Open(pool Pool, places Places, c Config) (*Engine, error) {
	o := &opener{pool: pool, Places: places, log: c.Log}
	var (
		backends Backends
		err      error
	)
	backends.Main, err = o.open(places.Store)
	if err == nil {
		backends.Spool, err = o.openSpool(c.Routes)
	}
	if err == nil {
		backends.Former, err = o.openFormer()
	}
	if err != nil {
		return nil, errors.Join(err, o.releaseAll())
	}
	e := New(backends, c)
	e.release = o.releaseAll
	return e, nil
}

type opener struct {
	Places
	pool Pool
	log  *zap.Logger
	held []Location
}

func (o *opener) open(l Location) (*Backend, error) {
	b, err := o.pool.Acquire(l)
	if err != nil {
		return nil, err
	}
	o.held = append(o.held, l)
	if b.file != nil {
		err = b.file.Reopen(context.Background())
	}
	return b, err
}

func (o *opener) releaseLast() error {
	last := o.held[len(o.held)-1]
	o.held = o.held[:len(o.held)-1]
	return o.pool.Release(last)
}

func (o *opener) releaseAll() (errs error) {
	for len(o.held) > 0 {
		errs = errors.Join(errs, o.releaseLast())
	}
	return errs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openSpool also opens one that is no longer wanted, which may hold events.
func (o *opener) openSpool(routes route.Table) (*Backend, error) {
	wanted := false
	for _, r := range routes {
		wanted = wanted || r.Spool
	}
	if !wanted && !exists(o.SpoolFile) {
		return nil, nil
	}
	b, err := o.open(Location{File: o.SpoolFile})
	switch {
	case err == nil:
		return b, nil
	case wanted:
		return nil, fmt.Errorf("spool_file: %w", err)
	}
	o.log.Warn("leaving an old spool undrained", zap.Error(err))
	return nil, nil
}

// lastFileNote names a file that says which file store was last in use, so that a move to
// Redis finds it. Each command line has its own, since two services can share a data directory.
func (o *opener) lastFileNote() string {
	dir, _ := os.Getwd()
	service := idempotency.Sum(append([]string{dir}, os.Args[1:]...)...)
	return filepath.Join(filepath.Dir(o.DefaultFile), fmt.Sprintf("last-file-%x", service[:6]))
}

func (o *opener) openFormer() (*Backend, error) {
	note := o.lastFileNote()
	if o.Store.File != "" {
		// Without the note, a move needs import_file. That is no reason not to start.
		_ = os.MkdirAll(filepath.Dir(note), 0o700)
		_ = os.WriteFile(note, []byte(o.Store.File), 0o600)
		return nil, nil
	}
	last, _ := os.ReadFile(note)
	path, err := filepath.Abs(cmp.Or(o.ImportFile, string(last), o.DefaultFile))
	if err != nil || !exists(path) {
		return nil, err
	}
	b, err := o.open(Location{File: path})
	switch {
	case errors.Is(err, filestore.ErrLocked) && o.ImportFile == "" && len(last) == 0:
		o.log.Warn("not moving a file store into Redis, as another process is using it", zap.String("path", path))
		return nil, nil
	case err != nil:
		// Serving without its keys would run copies of its events again.
		return nil, fmt.Errorf("moving the file store into Redis: %w", err)
	case !b.source.NeedsMove(context.Background()):
		return nil, o.releaseLast()
	}
	return b, nil
}
