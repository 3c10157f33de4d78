package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Rehearse returns an engine for checking a configuration that isn't running, which must not be started. Redis is the real one.
// A file may be in use, so a scratch file in the nearest directory stands in for it. done removes that.
func Rehearse(places Places, c Config) (_ *Engine, done func(), _ error) {
	where, scratch := places.Store, ""
	if where.File != "" {
		var err error
		if scratch, err = scratchBeside(where.File); err != nil {
			return nil, nil, fmt.Errorf("the store's file can't be written: %w", err)
		}
		where.File = filepath.Join(scratch, "events.db")
	}
	b, err := where.Open()
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(scratch))
	}
	e := New(Backends{Main: b}, c)
	e.Rehearsal = true
	return e, func() { _ = errors.Join(b.Close(), os.RemoveAll(scratch)) }, nil // nothing was stored
}

func scratchBeside(path string) (dir string, _ error) {
	if file, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
		file.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for dir = filepath.Dir(path); !exists(dir) && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
	}
	return os.MkdirTemp(dir, ".hookguard-doctor-")
}
