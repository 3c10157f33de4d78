package event

import (
	"encoding/json"
	"hash/crc32"
	"strings"

	"github.com/hookguard/hookguard/idempotency"
)

// Damage is a set of the stored parts of an event that could not be read.
type Damage uint8

// The parts that a store keeps apart.
const (
	DamagedStatus Damage = 1 << iota
	DamagedEnvelope
	DamagedProgress
	DamagedBody

	damagedRequest = DamagedEnvelope | DamagedBody
)

// Parts names the damaged parts for people.
func (d Damage) Parts() (parts []string) {
	for i, name := range []string{"status", "request", "history", "body"} {
		if d&(1<<i) != 0 {
			parts = append(parts, name)
		}
	}
	return parts
}

func (d Damage) String() string { return strings.Join(d.Parts(), ", ") }

// Unsendable reports whether the request can no longer be sent as it came.
func (d Damage) Unsendable() bool { return d&damagedRequest != 0 }

// RebuiltStatus stands in for a damaged status. state is the one under which the store's indexes have the event.
// It counts an attempt, since the event may have had one. In Redis, events.lua does the same.
func RebuiltStatus(state State) Status { return Status{State: state, Token: "lost", AttemptCount: 1} }

// Decode builds an event from its stored parts, and notes in Damage those that it can't read.
// A status without a KeyHash is one that the store had to rebuild from its indexes.
func Decode(id ID, status Status, envelope, progress string) *Event {
	e := &Event{ID: id, Status: status}
	if status.KeyHash == (idempotency.Digest{}) {
		e.Damage, e.KeyHash = DamagedStatus, id.keylessHash()
	}
	var err error
	if e.Envelope, err = DecodeEnvelope(envelope); err != nil {
		e.Damage, e.Envelope = e.Damage|DamagedEnvelope, Envelope{ReceivedAt: serialTime(id.Serial())}
	}
	if json.Unmarshal([]byte(progress), &e.Progress) != nil {
		e.Damage, e.Progress = e.Damage|DamagedProgress, Progress{PossibleRuns: min(status.AttemptCount, 1)}
		e.Progress.NeedsApproval, e.Progress.LinksLost = status.State == Held, true
	}
	e.Damage |= e.Progress.Lost
	return e
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func bodySum(body []byte) int64 { return 1 + int64(crc32.Checksum(body, castagnoli)) }

// SetBody gives a decoded event its stored body, and notes if that is not the one that it came with.
func (e *Event) SetBody(body []byte) {
	e.Body = body
	if e.BodySum != 0 && e.BodySum != bodySum(body) {
		e.Damage |= DamagedBody
	}
}

// EncodeProgress returns the progress's stored form.
func (e *Event) EncodeProgress() ([]byte, error) {
	p := &e.Progress
	if lost := e.Damage & damagedRequest; lost != p.Lost {
		p = new(e.Progress)
		p.Lost = lost
	}
	return json.Marshal(p)
}

// RequestSize is what the event's request counts against limits in bytes.
func (e *Event) RequestSize() int64 {
	size := len(e.Body) + len(e.Request.URI) + HeaderSize(e.Request.Header)
	if o := e.Original; o != nil {
		size += len(o.Body) + len(o.Request.URI) + HeaderSize(o.Request.Header)
	}
	return int64(size)
}

// NeedsQuarantine reports whether the event is damaged, and is not yet a dead letter for that reason.
// A gathered one is never sent, since its batch has its content.
func (e *Event) NeedsQuarantine() bool {
	return e.Damage != 0 && !e.State.Finished() && e.State != Gathered && (e.State != Dead || e.Cause != CauseCorrupt)
}
