package filestore

import (
	"errors"
	"iter"
	"time"

	bolt "go.etcd.io/bbolt"
)

// txn reads and changes the data as the journal has left it. Its first failure fails
// all of it, so that a change is written without a check at every step.
type txn struct {
	data    *bolt.Bucket
	journal *journal
	now     time.Time
	routes  map[string]*route

	changes []change
	size    int
	// dirty asks for the routes' metas to be written, and needsCheckpoint for the journal to be emptied.
	dirty, needsCheckpoint bool
	err                    error
}

func (t *txn) check(err error) {
	if t.err == nil {
		t.err = err
	}
}

// finish writes the counters of the routes that changed.
func (t *txn) finish() error {
	if !t.dirty {
		return t.err
	}
	for name, r := range t.routes {
		for _, l := range r.opened {
			l.save(r)
		}
		t.writeMeta(name, &r.meta)
	}
	return t.err
}

func (t *txn) routeNames() []string {
	var names []string
	for name := range t.ascend(routeMetas, "") {
		if name != recordsRoute {
			names = append(names, name)
		}
	}
	return names
}

// lookUp returns nil if there is no such key. The value lasts only as long as the transaction.
func (t *txn) lookUp(in table, key string) (value []byte, whole bool) {
	return t.journal.get(t.data, string(in)+key)
}

// get is lookUp for a value that the file can't be used without.
func (t *txn) get(in table, key string) []byte {
	value, whole := t.lookUp(in, key)
	if !whole {
		t.check(errDamagedIndex)
	}
	return value
}

// put keeps the value, which must not change afterwards.
func (t *txn) put(in table, key string, value []byte) {
	t.change(change{key: string(in) + key, value: notNil(value)})
}

// add is a cheaper put, for a key that does not exist.
func (t *txn) add(in table, key string, value []byte) {
	t.change(change{key: string(in) + key, value: notNil(value), isNew: true})
}

func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

func (t *txn) delete(in table, key string) { t.change(change{key: string(in) + key}) }

func (t *txn) change(c change) {
	t.journal.set(c)
	t.changes, t.size, t.dirty = append(t.changes, c), t.size+c.size(), true
}

func (t *txn) clear() {
	tx := t.data.Tx()
	t.check(errors.Join(emptyBucket(tx, bucketData), tx.Bucket(bucketInfo).Put(keyCensus, census{}.encode())))
	t.data, t.journal.overlay, t.needsCheckpoint = tx.Bucket(bucketData), newOverlay(), true
	clear(t.routes)
}

// ascend yields a table's keys from the given one on. Nothing may be changed meanwhile.
func (t *txn) ascend(in table, from string) iter.Seq[string] {
	return within(in, t.journal.ascend(t.data, string(in), from))
}

// descend yields a table's keys below the given one.
func (t *txn) descend(in table, before string) iter.Seq[string] {
	return within(in, t.journal.descend(t.data, string(in), before))
}

func (t *txn) first(in table) (key string, ok bool) {
	for key := range t.ascend(in, "") {
		return key, true
	}
	return "", false
}

func within(in table, keys iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		keys(func(key string) bool { return yield(key[len(in):]) })
	}
}
