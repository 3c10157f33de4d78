package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
)

// Risk is a setting of the store's own that could lose events.
type Risk struct{ What, Fix string }

// Configurable is a store whose own settings can make it unsafe.
type Configurable interface {
	Risks(ctx context.Context) ([]Risk, error)
}

// DamageError means that a file can't be trusted as a whole, and is not used.
type DamageError struct {
	Path string
	// What names the first damage that was found.
	What string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged: %s (see caddy hookguard salvage --help)", e.Path, e.What)
}

// Fix tells an admin what to do.
func (e *DamageError) Fix() string {
	return "Leave Caddy running, and copy out what is whole: caddy hookguard salvage " + e.Path
}

// Damage is what has been found wrong with one file.
type Damage struct {
	Path string
	// Unusable is set if the file refuses every call.
	Unusable *DamageError
	// Events had a damaged record when the file was opened. The rest of the file is in use.
	Events []event.ID
	// Notes describe any other damage that the file can be used with.
	Notes []string
}

// Summary describes Events and Notes, or returns "" if there are none.
func (d Damage) Summary() string {
	parts := slices.Clone(d.Notes)
	if n := len(d.Events); n > 0 {
		const maxNamed = 10
		parts = append(parts, fmt.Sprintf("events with a damaged record: %d %v", n, d.Events[:min(n, maxNamed)]))
	}
	return strings.Join(parts, "; ")
}
