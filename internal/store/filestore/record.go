package filestore

import (
	"time"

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
}

const (
	flagCopied = 1 << iota
	flagExpired
	flagSuperseded
	flagAlertTask
	flagOnFailureTask
	flagBusy
)

func (rec record) encode() []byte {
	var flags byte
	for bit, set := range []bool{rec.copied, rec.expired, rec.Superseded, rec.task == event.AlertTask, rec.task == event.OnFailureTask, rec.busy} {
		if set {
			flags |= 1 << bit
		}
	}
	return append(append(stamp(rec.at), flags), rec.Encode()...)
}

func decodeRecord(serial string, stored []byte) (_ record, whole bool) {
	if len(stored) <= stampLen {
		return record{}, false
	}
	status, err := event.DecodeStatus(string(stored[stampLen+1:]))
	flags := stored[stampLen]
	status.Superseded = flags&flagSuperseded != 0
	rec := record{Status: status, serial: serial, copied: flags&flagCopied != 0, expired: flags&flagExpired != 0, busy: flags&flagBusy != 0}
	if at := unstamp(stored); !at.IsZero() {
		rec.at = at
	}
	switch {
	case flags&flagAlertTask != 0:
		rec.task = event.AlertTask
	case flags&flagOnFailureTask != 0:
		rec.task = event.OnFailureTask
	case status.State.Failed():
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
	}
	return taskLines[rec.task]
}
