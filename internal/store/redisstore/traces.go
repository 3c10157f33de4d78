package redisstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Traces are in lists, which take a third of the memory of any index: one for each shard and period of arrival. A period
// is the first digits of a serial, and lasts 2 h 20 min. An item is when the event ended and when its key expires, in
// seconds, and then the rest of the serial, the key's hash and the label. This is a stored format.
const periodLen, traceTimesLen = 5, 8

// encodeTrace returns a trace's shard, and then its item less the times, which traces.lua adds.
func encodeTrace(t store.Trace) []byte {
	return append(append(append(append(make([]byte, 0, 64), t.Shard()...), t.Serial[periodLen:]...), t.KeyHash[:]...), t.Label...)
}

func decodeTrace(period, item string) (t store.Trace, ok bool) {
	const hashAt = traceTimesLen + event.SerialLen - periodLen
	if len(item) < hashAt+len(t.KeyHash) {
		return t, false
	}
	t.Ended, t.Serial = time.Unix(int64(binary.LittleEndian.Uint32([]byte(item[:4]))), 0).UTC(), period+item[traceTimesLen:hashAt]
	t.Label = store.Label(item[hashAt+copy(t.KeyHash[:], item[hashAt:]):])
	return t, true
}

// Traces reads each list from its end, where items are only added, so that none is missed. Its cursor is a list, and how much of it has been read.
func (a archive) Traces(ctx context.Context, q store.TraceQuery) (traces []store.Trace, next string, _ error) {
	home, err := a.s.home(ctx, q.Route)
	if err != nil {
		return nil, "", err
	}
	periods, err := a.s.client.ZRange(ctx, a.s.key(home, "traced"), 0, -1).Result()
	if err != nil {
		return nil, "", fmt.Errorf("redis: %w", err)
	}
	var (
		from  string
		read  int64
		lists []string
	)
	_, _ = fmt.Sscan(q.Cursor, &from, &read) // "" leaves them zero
	for _, period := range periods {
		for _, shard := range q.Shards() {
			if list := period + string(shard); list >= from && (q.Serial == "" || q.Serial[:periodLen] == period) {
				lists = append(lists, list)
			}
		}
	}
	slices.Sort(lists)
	// A list that is empty costs a call all the same.
	const callCost = 50
	for seen := 0; len(lists) > 0 && seen < store.TracePage; {
		if lists[0] != from {
			from, read = lists[0], 0
		}
		items, err := a.s.client.LRange(ctx, a.s.key(home, "t:"+from), -read-store.TracePage, -read-1).Result()
		if err != nil {
			return nil, "", fmt.Errorf("redis: %w", err)
		}
		for _, item := range slices.Backward(items) {
			if t, ok := decodeTrace(from[:periodLen], item); ok && q.Selects(t) {
				traces = append(traces, t)
			}
		}
		if seen, read = seen+len(items)+callCost, read+store.TracePage; len(items) < store.TracePage {
			lists, read = lists[1:], 0
		}
	}
	if len(lists) > 0 {
		next = fmt.Sprint(lists[0], " ", read)
	}
	return traces, next, nil
}

type restoreTraceArgs struct {
	Serial, Key string
	Ended       int64
	Trace       []byte
}

var restoreTracesScript = newScript[restoreTraceArgs, none]("replies", "history", "traces", "restore_traces")

func (a archive) RestoreTraces(ctx context.Context, l store.Limits, route string, traces []store.Trace) error {
	args := make([]restoreTraceArgs, len(traces))
	for i, t := range traces {
		args[i] = restoreTraceArgs{Serial: t.Serial, Key: keyName(t.KeyHash), Ended: t.Ended.UnixMicro(), Trace: encodeTrace(t)}
	}
	_, _, err := restoreTracesScript.within(l).change(ctx, a.s, route, args...)
	return err
}
