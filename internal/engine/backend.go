package engine

import (
	"context"
	"sync"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/move"
	"github.com/hookguard/hookguard/internal/worker"
)

// Backend is an open store, with all that this process knows of it. It outlives
// reloads, during which two engines share it as two instances share a Redis.
type Backend struct {
	store store.Store
	// source and file are nil for Redis.
	source *move.Source
	file   checkedFile

	process monitor.Process
	queues  worker.Queues
	senders delivery.Senders
	figures monitor.Memory
	alerts  alert.Memory
	blind   notice.Board

	restoring sync.Mutex
}

// checkedFile is a store that checks its own file.
type checkedFile interface {
	Damage() store.Damage
	Reopen(context.Context) error
}

// NewBackend takes over an open store.
func NewBackend(s store.Store) *Backend {
	b := &Backend{store: s, process: monitor.NewProcess()}
	if file, ok := s.(store.Source); ok {
		b.source = move.NewSource(file)
		b.store = b.source
	}
	b.file, _ = s.(checkedFile)
	return b
}

// Close closes the store.
func (b *Backend) Close() error { return b.store.Close() }

// Backends are the stores of one engine.
type Backends struct {
	Main *Backend
	// Spool may be nil. Former, if set, is a file that is to be moved into Main.
	Spool, Former *Backend
}

func (bs Backends) damage() (found []store.Damage) {
	for _, b := range []*Backend{bs.Main, bs.Former, bs.Spool} {
		if b != nil && b.file != nil {
			found = append(found, b.file.Damage())
		}
	}
	return found
}
