package store

import (
	"time"

	"github.com/hookguard/hookguard/internal/event"
)

// ExtraTime is how much longer a write of all these may take than a write of one.
func ExtraTime(all []Entrant) time.Duration {
	return time.Duration(len(all)-1) * 500 * time.Microsecond
}

// Entrant is one of several events that are admitted together. It doesn't ask to Start.
type Entrant struct {
	Admission
	Limits Limits
	// OnConflict has the write refused if the event's key is held for another body, and OnDamage if it is damaged.
	OnConflict, OnDamage bool
	// Optional leaves the event out if its route has no room, where any other would have the write refused.
	Optional bool
}

// Contests reports whether the holder of the event's key, which may be nil, has the write refused. admit_all.lua follows it.
func (e Entrant) Contests(holder *event.Holder) bool {
	if holder == nil {
		return false
	}
	if holder.Damaged {
		return e.OnDamage
	}
	return e.OnConflict && !holder.HasBodyOf(e.Event)
}

// Sharded is a store that must be told which routes are written together, before it is used for them.
type Sharded interface {
	// AddBranch takes a branch's name, which is its route's, a dot, and a name without dots.
	AddBranch(name string)
}
