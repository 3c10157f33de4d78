package filestore

import (
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hookguard/hookguard/internal/store"
)

// Unique keys are hashes, so in a large file each takes a page of its own, and writing two seconds' worth would hold up
// all calls. A checkpoint therefore carries them into the next journal, and each later commit settles a few.
const (
	settleStep = 64
	// maxCarriedBytes leaves the next journal most of its room.
	maxCarriedBytes = maxJournalBytes / 4
)

// dataWriter changes the data bucket, and keeps its census.
type dataWriter struct {
	info, data *bolt.Bucket
	keys       census
	err        error
}

func writeData(tx *bolt.Tx) *dataWriter {
	w := &dataWriter{info: tx.Bucket(bucketInfo), data: tx.Bucket(bucketData)}
	w.keys, w.err = decodeCensus(w.info.Get(keyCensus))
	return w
}

// set deletes a key whose value is nil.
func (w *dataWriter) set(name string, value []byte) {
	if w.err != nil {
		return
	}
	key := []byte(name)
	if w.data.Get(key) != nil {
		w.keys.remove(key)
	}
	if value == nil {
		w.err = w.data.Delete(key)
		return
	}
	w.keys.add(key)
	w.err = w.data.Put(key, seal(key, value))
}

func (w *dataWriter) close() error {
	if w.err != nil {
		return w.err
	}
	return w.info.Put(keyCensus, w.keys.encode())
}

// mayLag reports whether the data bucket can do without a change for a while. It then has a unique key free, and never
// under a holder that its event has outgrown, which would mislead a salvage.
func (w *dataWriter) mayLag(key string, v version, now time.Time) bool {
	if at := parsePlace(key); v.carried || at.kind != keysTable || at.route == recordsRoute || len(v.value) > store.SmallHolder {
		return false
	}
	sealed := w.data.Get([]byte(key))
	old, _ := decodeKey(sealed)
	return sealed == nil || !old.expires.IsZero() && old.expires.Before(now)
}

// checkpoint moves the changes to the data bucket, and empties the journal. With mayCarry it may leave keys there, but no change twice.
func (j *journal) checkpoint(tx *bolt.Tx, now time.Time, mayCarry bool) error {
	var (
		carried []change
		size    int
	)
	w := writeData(tx)
	for key, v := range j.unsettled {
		if mayCarry && size < maxCarriedBytes && w.mayLag(key, v, now) {
			carried = append(carried, change{key: key, value: v.value})
			size += carried[len(carried)-1].size()
		} else {
			w.set(key, v.value)
		}
	}
	if len(carried) <= settleStep {
		for _, c := range carried {
			w.set(c.key, c.value)
		}
		carried = nil
	}
	*j = journal{overlay: newOverlay()}
	if err := errors.Join(w.close(), emptyBucket(tx, bucketJournal)); err != nil || carried == nil {
		return err
	}
	for _, c := range carried {
		j.set(c)
		j.values[c.key], j.carried = version{value: c.value, carried: true}, append(j.carried, c.key)
	}
	slices.Sort(j.carried) // so that those of one commit share their upper pages
	return j.append(tx, carried, size)
}

// settle writes the next carried keys to the data bucket. They stay in the journal, where reading them again does no harm.
func (j *journal) settle(tx *bolt.Tx) error {
	if len(j.carried) == 0 {
		return nil
	}
	w, step := writeData(tx), min(len(j.carried), settleStep)
	for _, key := range j.carried[:step] {
		if v := j.values[key]; v.carried {
			w.set(key, v.value)
			v.settled = true
			j.values[key] = v
		}
	}
	j.carried = j.carried[step:]
	return w.close()
}
