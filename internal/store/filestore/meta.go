package filestore

import (
	"bytes"
	"encoding/json"
	"maps"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// meta is a route's counters, breaker and pause. Its slices are replaced, never changed.
type meta struct {
	States        map[event.State]int64       `json:"states"`
	Causes        map[retrypolicy.Cause]int64 `json:"causes"`
	Busy          int64                       `json:"busy,omitzero"`
	Bytes         int64                       `json:"bytes"`
	HistoryBytes  int64                       `json:"history_bytes"`
	ReplyBytes    int64                       `json:"reply_bytes,omitzero"`
	Unrouted      int64                       `json:"unrouted"`
	UnroutedBytes int64                       `json:"unrouted_bytes"`
	Paths         int                         `json:"paths"`
	Reviews       int                         `json:"reviews,omitzero"`
	LastStart     time.Time                   `json:"last_start,omitzero"`
	Breaker       retrypolicy.BreakerState    `json:"breaker"`
	Probe         string                      `json:"probe,omitzero"`
	Paused        bool                        `json:"paused,omitzero"`
	Pace          time.Duration               `json:"pace,omitzero"`
	InLine        int64                       `json:"in_line,omitzero"`
	Behind        int64                       `json:"behind,omitzero"`
	Gathering     int64                       `json:"gathering,omitzero"`
	Watched       int                         `json:"watched,omitzero"`
	// Mixed is set once an event comes for another path than LastPath, until nothing is left to deliver.
	Mixed    bool   `json:"mixed,omitzero"`
	LastPath []byte `json:"last_path,omitzero"`
}

// knownMeta saves the next commit the decoding of what this one wrote.
type knownMeta struct {
	stored []byte
	meta   meta
}

func (t *txn) readMeta(route string) meta {
	stored := t.get(routeMetas, route)
	if known := t.journal.metas[route]; stored != nil && bytes.Equal(stored, known.stored) {
		m := known.meta
		m.States, m.Causes = maps.Clone(m.States), maps.Clone(m.Causes)
		return m
	}
	m := meta{States: map[event.State]int64{}, Causes: map[retrypolicy.Cause]int64{}}
	if stored == nil {
		t.dirty = true
	} else if json.Unmarshal(stored, &m) != nil {
		t.check(damaged("the counters of a route are unreadable"))
	}
	return m
}

// writeMeta keeps m, which must not change afterwards.
func (t *txn) writeMeta(route string, m *meta) {
	encoded, err := json.Marshal(m)
	if t.check(err); bytes.Equal(encoded, t.get(routeMetas, route)) {
		return
	}
	t.put(routeMetas, route, encoded)
	if t.journal.metas == nil {
		t.journal.metas = map[string]knownMeta{}
	}
	t.journal.metas[route] = knownMeta{encoded, *m}
}
