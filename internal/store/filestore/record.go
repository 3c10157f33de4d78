package filestore

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// record is an event's status with what only the store knows of it.
type record struct {
	event.Status
	serial string
	// at is the record's place in its timeline, or zero if it is in none.
	at time.Time
	// task says which timeline that is, for a dead letter.
	task                  event.Task
	copied, expired, busy bool
	// path is zero in a record that an earlier release wrote, until its next change.
	path idempotency.Digest
	// tally counts the events and bytes that had joined the group's line when this one had.
	tally tally
	// batch is the serial of a gathered event's batch.
	batch string
}

const (
	flagCopied = 1 << iota
	flagExpired
	flagSuperseded
	flagAlertTask
	flagOnFailureTask
	flagBusy
	// With these two, a path and a storedTurn come before the status.
	flagPath
	flagTurn
)

// storedTurn is in the record of an event that has a group, or is parked.
type storedTurn struct {
	Group   idempotency.Digest
	Place   int64
	Tally   tally
	Gathers bool
	Waits   uint8
	Batch   [event.SerialLen]byte
}

func (rec record) encode() []byte {
	var flags byte
	hasTurn := rec.Turn != event.Turn{} || rec.batch != ""
	for bit, set := range []bool{rec.copied, rec.expired, rec.Superseded, rec.task == event.AlertTask, rec.task == event.OnFailureTask, rec.busy, true, hasTurn} {
		if set {
			flags |= 1 << bit
		}
	}
	stored := append(append(append(make([]byte, 0, 112), stamp(rec.at)...), flags), rec.path[:]...)
	if hasTurn {
		turn := storedTurn{Group: rec.Group, Place: rec.Place, Tally: rec.tally, Gathers: rec.Gathers, Waits: uint8(rec.Waits)}
		copy(turn.Batch[:], rec.batch)
		stored, _ = binary.Append(stored, binary.BigEndian, &turn) // fails only for a type of no fixed size
	}
	return append(stored, rec.Encode()...)
}

func decodeRecord(serial string, stored []byte) (_ record, whole bool) {
	if len(stored) <= stampLen {
		return record{}, false
	}
	flags, rest := stored[stampLen], stored[stampLen+1:]
	rec := record{serial: serial, copied: flags&flagCopied != 0, expired: flags&flagExpired != 0, busy: flags&flagBusy != 0}
	if flags&flagPath != 0 {
		rest = rest[copy(rec.path[:], rest):]
	}
	var turn storedTurn
	if flags&flagTurn != 0 {
		n, err := binary.Decode(rest, binary.BigEndian, &turn)
		if err != nil {
			return record{}, false
		}
		rest, rec.tally, rec.batch = rest[n:], turn.Tally, string(bytes.TrimRight(turn.Batch[:], "\x00"))
	}
	var err error
	rec.Status, err = event.DecodeStatus(string(rest))
	rec.Superseded = flags&flagSuperseded != 0
	rec.Turn = event.Turn{Group: turn.Group, Gathers: turn.Gathers, Place: turn.Place, Waits: event.Obstacle(turn.Waits)}
	if at := unstamp(stored); !at.IsZero() {
		rec.at = at
	}
	switch {
	case flags&flagAlertTask != 0:
		rec.task = event.AlertTask
	case flags&flagOnFailureTask != 0:
		rec.task = event.OnFailureTask
	case rec.State.Failed():
		rec.task = event.TriageTask
	}
	return rec, err == nil
}

// The names of a route's timelines.
const (
	leasesLine  = "lease/"
	historyLine = "history/"
	expiryLine  = "expiry/"
	repliesLine = "reply/"
	agingLine   = "aging/"
)

var taskLines = [event.Tasks]table{
	event.AttemptTask: "due/", event.TriageTask: "chore/", event.AlertTask: "alert/", event.OnFailureTask: "on_failure/",
}

func (rec record) line() table {
	switch {
	case rec.State == event.Delivering:
		return leasesLine
	case rec.State.Finished():
		return historyLine
	case rec.Waits == event.Parked:
		return parkedLine(rec.path)
	}
	return taskLines[rec.task]
}

func parkedLine(path idempotency.Digest) table { return "parked/" + table(path[:]) + "/" }
