package backup

import (
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Contents counts what a backup holds.
type Contents struct {
	Began time.Time `json:"began"`
	// Events counts those with their requests, of which Unfinished are neither delivered nor discarded.
	Events     int `json:"events"`
	Unfinished int `json:"unfinished"`
	Keys       int `json:"keys"`
	Decisions  int `json:"decisions"`
}

// sighting is an event as the backup read it.
type sighting struct {
	key      idempotency.Digest
	finished bool
	// delivered and running are set if a key, which was read later, says so.
	delivered, running bool
}

// survey is what one pass over a backup tells of how its parts, each read at another moment, belong together.
type survey struct {
	Contents
	events map[event.ID]sighting
	// batchOf has the members of the batches in the backup.
	batchOf map[event.ID]event.ID
}

// Contents reads the whole backup.
func (f *File) Contents() (Contents, error) {
	s, err := f.survey()
	return s.Contents, err
}

func (f *File) survey() (survey, error) {
	s := survey{events: map[event.ID]sighting{}, batchOf: map[event.ID]event.ID{}}
	err := f.each(func(it item, ev *event.Event) error {
		if !it.Began.IsZero() {
			s.Began = it.Began
		}
		if ev != nil {
			s.addEvent(ev, it.Spooled != nil)
		}
		for _, key := range it.Keys {
			holder := event.DecodeHolder(string(key.Value))
			id := event.JoinID(it.Route, holder.Serial)
			if seen, ok := s.events[id]; ok {
				seen.delivered, seen.running = seen.delivered || holder.Delivered, seen.running || holder.Running
				s.events[id] = seen
			}
		}
		s.Keys, s.Decisions = s.Keys+len(it.Keys), s.Decisions+len(it.Reviews)
		return nil
	})
	return s, err
}

func (s *survey) addEvent(ev *event.Event, spooled bool) {
	if s.Events++; !ev.State.Finished() {
		s.Unfinished++
	}
	if spooled {
		return
	}
	s.events[ev.ID] = sighting{key: ev.KeyHash, finished: ev.State.Finished()}
	if !ev.State.Finished() && !ev.Damage.Unsendable() {
		for _, member := range ev.Progress.Links.Members {
			s.batchOf[member] = ev.ID
		}
	}
}

// key returns a route's key as it is to be restored, if it is. window is for one whose event has been replayed since it was read.
func (s *survey) key(route string, saved entry, window time.Duration) (_ store.Entry, ok bool) {
	e := store.Entry{Key: idempotency.Digest(saved.Key), Value: string(saved.Value)}
	holder := event.DecodeHolder(e.Value)
	seen, known := s.events[event.JoinID(route, holder.Serial)]
	holds := known && seen.key == e.Key
	switch {
	case holds && !seen.finished && !seen.delivered:
		return e, true
	case !saved.Expires.IsZero():
		e.TTL = time.Until(saved.Expires)
		return e, e.TTL > 0
	case holds || holder.Damaged:
		e.TTL = window
		return e, true
	}
	// Its event came after the backup began. With the key and without the event, a copy would be acknowledged and lost.
	return e, false
}

// event returns an event as it is to be restored, or nil if it has been delivered since it was read.
func (s *survey) event(ev *event.Event) *event.Event {
	batch, isMember := s.batchOf[ev.ID]
	switch {
	case ev.State.Finished():
	case s.events[ev.ID].delivered, isMember && s.events[batch].delivered:
		return nil
	case isMember && ev.Gathers && (ev.State == event.Pending || ev.State == event.Delivering):
		return event.Gather(*ev, batch).Event
	case s.events[ev.ID].running:
		ev.Status = ev.Started() // so one that was read as pending counts as cut off, and as one that may have run
	case !isMember && ev.State == event.Gathered:
		// Its batch was damaged, or was discarded while the backup ran.
		return event.Orphan(*ev, &event.Event{Progress: event.Progress{PossibleRuns: 1}}, time.Now().UTC()).Event
	}
	return ev
}
