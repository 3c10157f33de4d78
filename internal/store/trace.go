package store

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
)

// Trace leads from a finished event's key, or its id, to the holder of that key, whose hash can't be had from either.
// A store leaves one whenever a key begins to expire. It counts only while that event is the holder.
type Trace struct {
	Serial  string
	KeyHash idempotency.Digest
	Label   Label
	// Ended is exact to the second.
	Ended time.Time
}

// TraceQuery selects a route's traces: by Label, by Serial, or with neither all.
type TraceQuery struct {
	Route, Serial, Cursor string
	Label                 Label
}

// TracePage is how many traces one call looks at.
const TracePage = 2000

// TraceShards names the parts that traces are kept in, so that a search for a key reads only one.
const TraceShards = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// TraceOf returns an event's trace, less its end.
func TraceOf(e *event.Event) Trace {
	return Trace{Serial: e.ID.Serial(), KeyHash: e.KeyHash, Label: LabelOf(e.Key)}
}

// Shard returns one of TraceShards.
func (t Trace) Shard() string {
	name := string(t.Label)
	if name == "" {
		name = t.Serial
	}
	i := crc32.ChecksumIEEE([]byte(name)) % uint32(len(TraceShards))
	return TraceShards[i : i+1]
}

// Shards returns those that the query has to read.
func (q TraceQuery) Shards() string {
	if q.Label == "" {
		return TraceShards
	}
	return Trace{Label: q.Label}.Shard()
}

// Selects reports whether a trace is among those asked for.
func (q TraceQuery) Selects(t Trace) bool {
	return (q.Label == "" || t.Label == q.Label) && (q.Serial == "" || t.Serial == q.Serial)
}

// Label is a key in at most maxLabel bytes, which is a stored format: a short key itself, a UUID's bytes, or a longer key's digest and both its ends.
type Label string

const (
	maxLabel            = 28
	uuidLabel, cutLabel = "\x01", "\x02"
	labelDigestLen      = 6
)

// LabelOf returns a key's label.
func LabelOf(key string) Label {
	if len(key) <= maxLabel && !strings.HasPrefix(key, uuidLabel) && !strings.HasPrefix(key, cutLabel) {
		return Label(key)
	}
	if id, err := uuid.Parse(key); err == nil && id.String() == key {
		return Label(uuidLabel + string(id[:]))
	}
	sum := idempotency.Sum(key)
	return Label(cutLabel + string(sum[:labelDigestLen]) + redact.CutMiddle(key, maxLabel-len(cutLabel)-labelDigestLen))
}

// Key returns the key, or of a long one the two ends.
func (l Label) Key() string {
	text := string(l)
	if id, err := uuid.FromBytes([]byte(strings.TrimPrefix(text, uuidLabel))); err == nil && strings.HasPrefix(text, uuidLabel) {
		return id.String()
	}
	if strings.HasPrefix(text, cutLabel) {
		return text[min(len(text), len(cutLabel)+labelDigestLen):]
	}
	return text
}

// Recall returns the events that the query's traces lead to, as event.Remember makes them. The history may still have them whole.
func Recall(ctx context.Context, s Store, q TraceQuery) (found []*event.Event, _ error) {
	for seen := map[string]bool{}; ; {
		traces, next, err := s.Traces(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, t := range traces {
			if seen[t.Serial] {
				continue // it was replayed, and this is its earlier end
			}
			holder, err := s.Holder(ctx, q.Route, t.KeyHash)
			if err != nil {
				return nil, err
			}
			if seen[t.Serial] = true; holder != nil && holder.Serial == t.Serial {
				e := event.Remember(q.Route, t.Label.Key(), *holder, t.Ended)
				e.KeyHash = t.KeyHash
				found = append(found, e)
			}
		}
		if q.Cursor = next; next == "" || q.Serial != "" && len(seen) > 0 {
			return found, nil
		}
	}
}

// GetOrRecall is Get, or else Recall. The event's key, if it is known, saves most of that search.
func GetOrRecall(ctx context.Context, s Store, id event.ID, key string) (*event.Event, error) {
	ev, err := s.Get(ctx, id)
	if !errors.Is(err, ErrNotFound) {
		return ev, err
	}
	recalled, err := Recall(ctx, s, TraceQuery{Route: id.Route(), Serial: id.Serial(), Label: LabelOf(key)})
	if len(recalled) == 0 {
		return nil, cmp.Or(err, ErrNotFound)
	}
	recalled[0].Key = cmp.Or(key, recalled[0].Key)
	return recalled[0], nil
}
