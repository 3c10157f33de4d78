package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"time"

	bolt "go.etcd.io/bbolt"
)

// txn is one bbolt transaction. Its first failure fails all of it, so that a
// change is written without a check at every step.
type txn struct {
	tx     *bolt.Tx
	now    time.Time
	routes map[string]*route
	dirty  bool
	err    error
}

func (s *Store) begin(tx *bolt.Tx) *txn {
	return &txn{tx: tx, now: s.now().Truncate(time.Microsecond), routes: map[string]*route{}}
}

func (t *txn) check(err error) {
	if t.err == nil {
		t.err = err
	}
}

// finish writes the counters of the routes that changed.
func (t *txn) finish() error {
	for _, r := range t.routes {
		if !t.dirty || r.root == nil {
			continue
		}
		meta, err := json.Marshal(&r.meta)
		t.check(err)
		if !bytes.Equal(meta, r.root.Get(keyMeta)) {
			t.put(r.root, keyMeta, meta)
		}
	}
	return t.err
}

func (t *txn) routeNames() []string {
	var names []string
	for name := range ascend(t.tx.Bucket(bucketRoutes), "") {
		if string(name) != recordsRoute {
			names = append(names, string(name))
		}
	}
	return names
}

// A nil bucket is one that doesn't exist yet, and reads as empty.

func (t *txn) put(b *bolt.Bucket, key, value []byte) {
	if b != nil {
		t.dirty = true
		t.check(b.Put(key, value))
	}
}

func (t *txn) delete(b *bolt.Bucket, key []byte) {
	if b != nil {
		t.dirty = true
		t.check(b.Delete(key))
	}
}

func get(b *bolt.Bucket, key []byte) []byte {
	if b == nil {
		return nil
	}
	return b.Get(key)
}

// ascend yields what follows the prefix in each key that has it, with the value.
func ascend(b *bolt.Bucket, prefix string) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		if b == nil {
			return
		}
		c := b.Cursor()
		for k, v := c.Seek([]byte(prefix)); k != nil && bytes.HasPrefix(k, []byte(prefix)); k, v = c.Next() {
			if !yield(k[len(prefix):], v) {
				return
			}
		}
	}
}

// stamp is a time in a form that sorts.
func stamp(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(t.UnixMicro())) }

const stampLen = 8

func unstamp(b []byte) time.Time { return time.UnixMicro(int64(binary.BigEndian.Uint64(b))) }
