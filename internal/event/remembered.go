package event

import "time"

// Remember returns what is known of an event that has left the history, while holder keeps its key. It is never stored.
func Remember(route, key string, holder Holder, ended time.Time) *Event {
	e := &Event{ID: JoinID(route, holder.Serial), Envelope: Envelope{Key: key, ReceivedAt: serialTime(holder.Serial)}, Ended: ended}
	if e.State = Discarded; holder.Delivered {
		e.State = Delivered
	}
	return e
}

// Remembered reports whether the event has left the history, so that only its id, key, state and times are known.
func (e *Event) Remembered() bool { return !e.Ended.IsZero() }

// BodyGone reports whether the event's request is no longer stored.
func (e *Event) BodyGone() bool { return e.Progress.Erased || e.Remembered() }

// Time returns when the event arrived, to the millisecond.
func (id ID) Time() time.Time { return serialTime(id.Serial()) }
