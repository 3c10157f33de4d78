package filestore

import (
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// groups keeps the lines of a route's groups.
type groups struct {
	*route
	limits store.Limits
}

// tally runs on along a line, so that the difference of two tells what stands between them.
type tally struct{ Events, Bytes int64 }

func (g groups) account(rec record, sign int64, index func(table, string)) {
	if rec.State == event.Gathered {
		index(g.membersOf(rec.batch), rec.serial)
	}
	if rec.Place == 0 {
		return
	}
	g.meta.InLine += sign
	index(g.lineOf(rec.Group), timed(time.UnixMicro(rec.Place), rec.serial))
	switch {
	case rec.State == event.Dead:
		index(g.holding(), rec.serial)
	case rec.State == event.Pending && rec.Gathers:
		g.meta.Gathering += sign
	case rec.Waits == event.Behind:
		g.meta.Behind += sign
	}
	if g.meta.InLine == 0 {
		g.meta.Gathering, g.meta.Behind = 0, 0 // a damaged record may have been counted under the other
	}
}

// recall finds in the indexes what a damaged record said of its group and its batch.
func (g groups) recall(rec *record) {
	for key := range g.txn.ascend(g.lines(), "") {
		if entry, found := strings.CutSuffix(key, rec.serial); found {
			copy(rec.Group[:], entry)
			rec.Place = unstamp(entry[len(entry)-stampLen:]).UnixMicro()
		}
	}
	for key := range g.txn.ascend(g.members(), "") {
		if batch, found := strings.CutSuffix(key, "/"+rec.serial); found {
			rec.batch = batch
		}
	}
}

// front returns up to limit serials from the front of a line.
func (g groups) front(group idempotency.Digest, limit int) (serials []string) {
	for key := range g.txn.ascend(g.lineOf(group), "") {
		if serials = append(serials, key[stampLen:]); len(serials) >= limit {
			break
		}
	}
	return serials
}

func (g groups) first(group idempotency.Digest) (record, bool) {
	for _, serial := range g.front(group, 1) {
		return g.loadListed(serial)
	}
	return record{}, false
}

func (g groups) last(group idempotency.Digest) (record, bool) {
	for key := range g.txn.descend(g.lineOf(group), "~") {
		return g.loadListed(key[stampLen:])
	}
	return record{}, false
}

// join gives a record, which is in no index, the last place in its line. It reports whether that is the first too.
func (g groups) join(rec *record) (alone bool) {
	last, found := g.last(rec.Group)
	rec.Place, rec.tally = max(g.txn.now.UnixMicro(), last.Place+1), tally{last.tally.Events + 1, last.tally.Bytes + rec.Size}
	return !found
}

// standBack takes a pending record out of the schedule, until advance finds it at the front.
func standBack(rec *record) { rec.Waits, rec.at = event.Behind, time.Time{} }

// makeWay has a line's first event stand back for one that comes from another store with an earlier place.
func (g groups) makeWay(newcomer record) {
	if first, ok := g.first(newcomer.Group); ok && first.Place > newcomer.Place && first.State == event.Pending {
		g.leave(first)
		standBack(&first)
		g.enter(first)
	}
}

// advance schedules the first event of a line, if it is pending. It follows every change to a line.
func (g groups) advance(group idempotency.Digest) {
	first, ok := g.first(group)
	if !ok || first.State != event.Pending || first.Waits == event.Parked || first.Waits == event.NoObstacle && !first.Gathers {
		return
	}
	due, now := first.Due, g.txn.now
	if first.Gathers {
		due = g.gatheredAt(first)
	}
	if first.Waits == event.NoObstacle && !due.After(now) && !first.at.After(now) {
		return
	}
	g.leave(first)
	first.Waits, first.at = event.NoObstacle, later(due, now)
	first.Due = first.at
	g.enter(first)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// gatheredAt follows store.Gathering.
func (g groups) gatheredAt(first record) time.Time {
	rules := g.limits.Gather
	last, _ := g.last(first.Group)
	if last.tally.Events-first.tally.Events+1 >= int64(rules.MaxEvents) || last.tally.Bytes-first.tally.Bytes+first.Size >= rules.MaxBytes {
		return time.Time{}
	}
	return time.UnixMicro(min(last.Place+rules.Quiet.Microseconds(), first.Place+rules.MaxWait.Microseconds()))
}

// prospects says how a line stands for an event that has joined it behind others.
func (g groups) prospects(group idempotency.Digest) store.Admitted {
	first, _ := g.first(group)
	moving := first.State == event.Delivering || first.busy || first.State == event.Pending && first.Waits == event.NoObstacle && !first.at.After(g.txn.now)
	return store.Admitted{Blocked: !moving || g.meta.Paused, Queue: max(0, g.txn.now.Sub(time.UnixMicro(first.Place)))}
}

// releaseDead lets lines go on past dead letters that held them under earlier settings. It reports whether more may be left.
func (g groups) releaseDead() bool {
	if g.limits.HoldDead || g.meta.InLine == 0 || g.meta.States[event.Dead] == 0 {
		return false
	}
	for range store.MaxTrim {
		serial, found := g.txn.first(g.holding())
		if !found {
			return false
		}
		rec, ok := g.loadListed(serial)
		if !ok {
			return false
		}
		g.leave(rec)
		rec.Place = 0
		g.enter(rec)
		g.advance(rec.Group)
	}
	return true
}

// retime brings forward the batches that are due later than the present settings would have them. It reports whether more may be left.
func (g groups) retime() bool {
	if g.meta.Gathering == 0 {
		return false
	}
	var outdated []record
	latest, seen := g.txn.now.Add(g.limits.Gather.Quiet+store.RetimeSlack), 0
	for key := range g.txn.descend(g.due().table, "~") {
		if seen++; seen > store.MaxTrim || !unstamp(key).After(latest) {
			break
		}
		if rec, _ := g.loadListed(key[stampLen:]); rec.Gathers {
			outdated = append(outdated, rec)
		}
	}
	moved := 0
	for _, rec := range outdated {
		if g.gatheredAt(rec).Before(rec.at) { // not if it is the clock that has gone back
			g.advance(rec.Group)
			moved++
		}
	}
	return moved == store.MaxTrim
}

// endMembers gives a batch's members its end, and returns how many there were.
func (g groups) endMembers(c store.Change) int {
	batch := c.Event
	serials := slices.Collect(g.txn.ascend(g.membersOf(batch.ID.Serial()), ""))
	for _, serial := range serials {
		rec, ok := g.loadListed(serial)
		if !ok {
			break
		}
		g.leave(rec)
		rec.Status, rec.at, rec.batch = rec.EndedWith(batch.Status), g.txn.now, ""
		g.enter(rec)
		if key := g.keys.find(rec.KeyHash); key.serial() == serial && c.FreesMembers() {
			g.keys.release(rec.KeyHash)
		} else if key.serial() == serial {
			holder := event.DecodeHolder(key.holder)
			if holder.Delivered = rec.State == event.Delivered; !holder.Damaged {
				key.holder = string(holder.Encode())
			}
			g.keys.hold(rec.KeyHash, key.holder, g.txn.now.Add(c.Window))
			trace := store.TraceOf(g.event(rec, false))
			trace.Ended = g.txn.now
			g.keys.trace(trace, g.txn.now.Add(c.Window))
		}
	}
	return len(serials)
}
