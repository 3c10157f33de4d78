package filestore

import (
	"iter"
	"strings"

	"github.com/google/btree"
	bolt "go.etcd.io/bbolt"
)

// overlay holds the changes that are in the journal, and hides what the data bucket has under their keys.
type overlay struct {
	values map[string]version
	// live has the keys of values that are not deleted.
	live *btree.BTreeG[string]
	// floors has, by prefix, a key below which all of the data bucket is hidden. Queues
	// are deleted from the front, and each look at one would otherwise pass over all that.
	floors map[string]string
}

type version struct {
	// value is nil for a deleted key.
	value []byte
	// unstored means that the data bucket is known to lack the key, so that its deletion needs no record.
	unstored bool
	// carried means that the last checkpoint left the change in the journal, and settled that the data bucket has it by now.
	carried, settled bool
}

func newOverlay() *overlay {
	const degree = 16
	return &overlay{values: map[string]version{}, live: btree.NewOrderedG[string](degree), floors: map[string]string{}}
}

func (o *overlay) set(c change) {
	old, changed := o.values[c.key]
	if v := (version{value: c.value, unstored: old.unstored || !changed && c.isNew}); v.value == nil && v.unstored {
		delete(o.values, c.key)
	} else {
		o.values[c.key] = v
	}
	switch {
	case c.value != nil && old.value == nil:
		o.live.ReplaceOrInsert(c.key)
	case c.value == nil && old.value != nil:
		o.live.Delete(c.key)
	}
}

func (o *overlay) get(data *bolt.Bucket, key string) (value []byte, whole bool) {
	if v, changed := o.values[key]; changed {
		return v.value, true
	}
	name := []byte(key)
	if sealed := data.Get(name); sealed != nil {
		return unseal(name, sealed)
	}
	return nil, true
}

// ascend yields the keys that have the prefix and are not below prefix+from.
func (o *overlay) ascend(data *bolt.Bucket, prefix, from string) iter.Seq[string] {
	return func(yield func(string) bool) {
		c := data.Cursor()
		key, _ := c.Seek([]byte(max(prefix+from, o.floors[prefix])))
		first := o.visible(key, c.Next, prefix)
		if from == "" {
			o.floors[prefix] = first
			if first == "" {
				o.floors[prefix] = prefixEnd(prefix)
			}
		}
		changed := func(each btree.ItemIteratorG[string]) { o.live.AscendGreaterOrEqual(prefix+from, each) }
		o.merge(changed, first, c.Next, prefix, func(a, b string) bool { return a < b }, yield)
	}
}

// descend yields the keys that have the prefix and are below prefix+before.
func (o *overlay) descend(data *bolt.Bucket, prefix, before string) iter.Seq[string] {
	return func(yield func(string) bool) {
		c, bound := data.Cursor(), prefix+before
		step := c.Prev
		if past, _ := c.Seek([]byte(bound)); past == nil {
			step = c.Last
		}
		key, _ := step()
		changed := func(each btree.ItemIteratorG[string]) {
			o.live.DescendLessOrEqual(bound, func(key string) bool { return key == bound || each(key) })
		}
		o.merge(changed, o.visible(key, c.Prev, prefix), c.Prev, prefix, func(a, b string) bool { return a > b }, yield)
	}
}

// prefixEnd returns the lowest key past all that have the prefix, which ends in ASCII.
func prefixEnd(prefix string) string {
	last := len(prefix) - 1
	return prefix[:last] + string([]byte{prefix[last] + 1})
}

type cursorStep func() (key, value []byte)

// visible steps from a stored key to the first that is not hidden, or returns "" once past the prefix.
func (o *overlay) visible(key []byte, step cursorStep, prefix string) string {
	for ; len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix; key, _ = step() {
		if _, hidden := o.values[string(key)]; !hidden {
			return string(key)
		}
	}
	return ""
}

// merge yields the changed keys, and the stored ones from the given one on, in one order.
func (o *overlay) merge(changed func(btree.ItemIteratorG[string]), stored string, step cursorStep, prefix string,
	precedes func(a, b string) bool, yield func(string) bool,
) {
	wanted := true
	yieldStored := func() {
		wanted = yield(stored)
		if wanted {
			key, _ := step()
			stored = o.visible(key, step, prefix)
		}
	}
	changed(func(key string) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		for wanted && stored != "" && precedes(stored, key) {
			yieldStored()
		}
		wanted = wanted && yield(key)
		return wanted
	})
	for wanted && stored != "" {
		yieldStored()
	}
}

// unsettled yields the changes that the data bucket lacks.
func (o *overlay) unsettled(yield func(key string, v version) bool) {
	for key, v := range o.values {
		if v.value == nil && !v.settled && !yield(key, v) {
			return
		}
	}
	// In order, since bbolt splits a page only at the commit, and until then shifts it for every insert.
	o.live.Ascend(func(key string) bool {
		v := o.values[key]
		return v.settled || yield(key, v)
	})
}
