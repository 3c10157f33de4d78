package filestore

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/hookguard/hookguard/internal/store"
)

// damaged is what is wrong with the file, when that is found while it is in use.
type damaged string

func (d damaged) Error() string { return string(d) }

var errPanic = errors.New("a bug or a damaged page broke off the work")

// guard runs work on the file. It turns a panic into an error, also that of a read past the end of
// a file that was cut. If the work meets damage, the file is closed and takes no further call.
func (d *database) guard(work func() error) error {
	err := recovered(work)
	if errors.Is(err, errPanic) && d.file != nil {
		if found, _ := inspect(d.file); found.Unusable != nil {
			err = damaged(found.Unusable.What)
		}
	}
	what, isDamage := errors.AsType[damaged](err)
	if !isDamage {
		return err
	}
	unusable := &store.DamageError{Path: d.path, What: string(what)}
	d.abandon()
	d.damage.Store(&store.Damage{Path: d.path, Unusable: unusable})
	return unusable
}

func recovered(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %.200s", errPanic, fmt.Sprint(cause))
		}
	}()
	return work()
}

// abandon lets go of a damaged file. If a panic has left one of bbolt's locks held, Close never returns.
func (d *database) abandon() {
	db, file, closed := d.bolt, d.file, make(chan struct{})
	d.bolt, d.file, d.journal = nil, nil, nil
	go func() {
		defer close(closed)
		_ = recovered(db.Close)
	}()
	select {
	case <-closed:
	case <-time.After(lockTimeout):
		unlock(file)
	}
}

// use is guard for a file that should be open.
func (d *database) use(work func() error) error {
	if d.bolt == nil {
		return d.damage.Load().Unusable
	}
	return d.guard(work)
}
