package redisstore

import (
	"encoding/base64"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// format is the version of the data in Redis.
const format = 1

// storedStatus is the field `status` of an event's hash. It is one field, since Redis's
// work grows with their number. This is a stored format: its fields must stay as they are.
type storedStatus struct {
	State, Cause, Token, Key, KeyTag string
	Due, Size, AttemptCount          int64
	Unrouted, Copied, Expired        bool
}

// storedCounters is the field `counters` of a route's meta hash. It is a stored format too.
type storedCounters struct {
	Undelivered, Dead, Bytes, Unrouted, UnroutedBytes, HistoryBytes int64
	LastStart, ProbeAt                                              int64
	// Probe is the serial of the breaker's probe, and Tripped lists those that have found the upstream unwell.
	Probe, Tripped string
}

// schedules names the sorted set that says when each kind of task is due.
var schedules = [event.Tasks]string{
	event.AttemptTask: "due", event.TriageTask: "chores", event.AlertTask: "alerts", event.OnFailureTask: "on_failure",
}

// foundEvent is an event as read_event in lua/read.lua returns it.
type foundEvent struct {
	Serial, Token, Key                   string
	State                                event.State
	Cause                                retrypolicy.Cause
	Due, Size                            int64
	AttemptCount                         int
	Task                                 event.Task
	Unrouted, Expired, Superseded, Probe bool
	// Unread leaves out all three parts below, and BodyApart the body, for its size. BodyLost means that Redis has none.
	Unread, BodyApart, BodyLost bool
	Envelope, Progress, Body    []byte
}

var foundEvents = layoutOf[foundEvent]()

func (f foundEvent) event(route string) *event.Event {
	status := event.Status{
		State: f.State, Cause: f.Cause, Token: f.Token, AttemptCount: f.AttemptCount, Unrouted: f.Unrouted, Size: f.Size, Superseded: f.Superseded,
	}
	if f.Due != 0 {
		status.Due = time.UnixMicro(f.Due).UTC()
	}
	if key, err := base64.RawURLEncoding.DecodeString(f.Key); err == nil {
		copy(status.KeyHash[:], key)
	}
	id := event.JoinID(route, f.Serial)
	if f.Unread {
		return &event.Event{ID: id, Status: status}
	}
	e := event.Decode(id, status, string(f.Envelope), string(f.Progress))
	if f.Body != nil {
		e.SetBody(f.Body)
	}
	if f.BodyLost {
		e.Damage |= event.DamagedBody
	}
	return e
}

// keyName is a hash as it stands in the name of a Redis key.
func keyName(hash idempotency.Digest) string { return base64.RawURLEncoding.EncodeToString(hash[:]) }
