package filestore

import (
	"context"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/store"
)

// A trace is stored under its shard and its serial, as its end, its key's hash and its label. The
// entry for that key's expiry has the trace's shard as its value, so that the two go together.

// trace follows hold, for a key that expires.
func (k keys) trace(t store.Trace, expires time.Time) {
	k.txn.put(k.traces, t.Shard()+t.Serial, append(append(stamp(t.Ended.Truncate(time.Second)), t.KeyHash[:]...), t.Label...))
	k.txn.put(k.expiry.table, timed(expires, string(t.KeyHash[:])), []byte(t.Shard()))
}

func (k keys) untrace(name string, key storedKey) {
	if shard, _ := k.txn.lookUp(k.expiry.table, timed(key.expires, name)); len(shard) == 1 && shard[0] != present[0] {
		k.txn.delete(k.traces, string(shard)+key.serial())
	}
}

func (k keys) readTrace(name string) (t store.Trace, ok bool) {
	stored, whole := k.txn.lookUp(k.traces, name)
	if !whole || len(stored) < stampLen+len(t.KeyHash) {
		return t, false
	}
	t.Serial, t.Ended = name[1:], unstamp(stored).UTC()
	t.Label = store.Label(stored[stampLen+copy(t.KeyHash[:], stored[stampLen:]):])
	return t, true
}

func (a archive) Traces(ctx context.Context, q store.TraceQuery) (_ []store.Trace, next string, _ error) {
	type page struct {
		traces []store.Trace
		next   string
	}
	p, err := view(ctx, a.s, func(t *txn) (p page, _ error) {
		keys, seen, shard := t.route(q.Route).keys, 0, ""
		read := func(name string) {
			if trace, ok := keys.readTrace(name); ok && q.Selects(trace) {
				p.traces = append(p.traces, trace)
			}
		}
		if q.Serial != "" {
			for _, shard := range q.Shards() {
				read(string(shard) + q.Serial)
			}
			return p, nil
		}
		if q.Label != "" {
			shard = q.Shards()
		}
		for name := range t.ascend(keys.traces, max(shard, q.Cursor)) {
			if !strings.HasPrefix(name, shard) {
				break
			}
			if seen++; seen > store.TracePage {
				p.next = name
				break
			}
			read(name)
		}
		return p, nil
	})
	return p.traces, p.next, err
}

func (a archive) RestoreTraces(ctx context.Context, l store.Limits, name string, traces []store.Trace) error {
	return a.change(ctx, name, func(r *route) {
		for _, t := range traces {
			if key := r.keys.find(t.KeyHash); key.serial() == t.Serial && !key.expires.IsZero() {
				r.keys.trace(t, key.expires)
				r.keys.age(t, key.expires, l.HistoryAge)
			}
		}
	})
}
