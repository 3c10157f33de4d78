package filestore

import (
	"strings"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// table is a prefix of keys in the data bucket.
type table string

// routeMetas has each route's meta under its name.
const routeMetas table = "\x00"

// tableKind follows a route's name and a zero byte in the keys of its tables.
type tableKind byte

const (
	eventsTable tableKind = 'e'
	// Bodies are apart because bbolt rewrites a whole page for any change in it.
	bodiesTable  tableKind = 'b'
	keysTable    tableKind = 's'
	indexTable   tableKind = 'i'
	reviewsTable tableKind = 'r'
)

// Keys in a route's events table are a serial and one of these.
const (
	suffixStatus   = "s"
	suffixEnvelope = "e"
	suffixProgress = "p"
)

// tables names the tables of one route.
type tables struct{ events, bodies, index, reviews table }

func tableOf(route string, kind tableKind) table { return table(route + "\x00" + string(kind)) }

func tablesOf(route string) tables {
	return tables{
		events: tableOf(route, eventsTable), bodies: tableOf(route, bodiesTable),
		index: tableOf(route, indexTable), reviews: tableOf(route, reviewsTable),
	}
}

func (t tables) inState(state event.State) table { return t.index + "state/" + table(state) + "/" }
func (t tables) byKey(tag string) table          { return t.index + "key/" + table(tag) }
func (t tables) busy() table                     { return t.index + "busy/" }
func (t tables) traces() table                   { return t.index + "trace/" }
func (t tables) paths() table                    { return t.index + "path/" }

func (t tables) byCause(cause retrypolicy.Cause) table {
	return t.index + "cause/" + table(cause) + "/"
}

// failedUnder lists the failed events that have, or had, a key.
func (t tables) failedUnder(key idempotency.Digest) table {
	return t.index + "failed/" + table(key[:]) + "/"
}

// lines has the events that stand in a group's line, under the group, their place and their serial.
func (t tables) lines() table                          { return t.index + "line/" }
func (t tables) lineOf(group idempotency.Digest) table { return t.lines() + table(group[:]) + "/" }

// holding lists the dead letters that stand in a line.
func (t tables) holding() table { return t.index + "holding/" }

// members has the gathered events, under their batch's serial and their own.
func (t tables) members() table               { return t.index + "member/" }
func (t tables) membersOf(batch string) table { return t.members() + table(batch) + "/" }

// lanes has a lane for each path that needs one, and watched lists those that each Lease looks at.
func (t tables) lanes() table   { return t.index + "lane/" }
func (t tables) watched() table { return t.index + "watched/" }

// present is the value of an index entry.
var present = []byte{1}

// place is what a key of the data bucket stands for.
type place struct {
	// route is empty for a route's meta, whose name is then the route's.
	route string
	kind  tableKind
	// name is the key within its table, less the suffix of an event's part.
	name string
	// part is set for the parts of an event.
	part event.Damage
}

var suffixParts = map[string]event.Damage{suffixStatus: event.DamagedStatus, suffixEnvelope: event.DamagedEnvelope, suffixProgress: event.DamagedProgress}

func parsePlace(key string) place {
	route, rest, _ := strings.Cut(key, "\x00")
	if route == "" || rest == "" {
		return place{name: rest}
	}
	at := place{route: route, kind: tableKind(rest[0]), name: rest[1:]}
	switch {
	case at.kind == bodiesTable && event.ValidSerial(at.name):
		at.part = event.DamagedBody
	case at.kind == eventsTable && len(at.name) > event.SerialLen:
		at.name, at.part = at.name[:event.SerialLen], suffixParts[at.name[event.SerialLen:]]
	}
	return at
}
