package filestore

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store/boltpages"
)

// remains is all that can be read of a damaged file.
type remains struct {
	// sure has the values that are known to be the newest. That of a deleted key is nil.
	sure map[string][]byte
	// strays has values from pages that nothing leads to. Each is whole, but may be long out of date.
	strays map[string][][]byte
	// gaps are where sure may lack a key.
	gaps   []boltpages.Gap
	faults []string
}

func readRemains(f *os.File) (*remains, error) {
	l, err := readLayout(f)
	if err != nil {
		return nil, err
	}
	r := &remains{sure: map[string][]byte{}, strays: map[string][][]byte{}}
	anywhere := len(l.faults) > 0
	r.gaps = l.walk(bucketOldData, func(item boltpages.Item) { r.sure[string(item.Key)] = item.Value })
	var keys census
	broken := 0
	r.gaps = append(r.gaps, l.walk(bucketData, func(item boltpages.Item) {
		keys.add(item.Key)
		if value, whole := unseal(item.Key, item.Value); whole {
			r.sure[string(item.Key)] = value
		} else {
			broken++
		}
	})...)
	if stored, err := decodeCensus(l.info[string(keyCensus)]); l.has(bucketData) && len(l.faults) == 0 && (err != nil || stored != keys) {
		l.faults, anywhere = append(l.faults, "keys are changed or missing"), true
	}
	if broken > 0 {
		l.faults = append(l.faults, fmt.Sprintf("stored values with a wrong checksum: %d", broken))
	}
	if !l.walkJournal(func(c change) { r.sure[c.key] = c.value }) || anywhere {
		r.gaps = append(r.gaps, boltpages.Gap{})
	}
	if len(l.faults) > 0 {
		l.pages.Strays(func(item boltpages.Item) { r.addStray(l.pages, item) })
	}
	r.faults = slices.Compact(l.faults)
	return r, nil
}

func (r *remains) addStray(pages *boltpages.File, item boltpages.Item) {
	add := func(c change) {
		if _, known := r.sure[c.key]; !known && c.value != nil {
			r.strays[c.key] = append(r.strays[c.key], c.value)
		}
	}
	switch value, whole := unseal(item.Key, item.Value); {
	case item.Bucket != nil && item.Bucket.IsInline():
		pages.Walk(*item.Bucket, func(inner boltpages.Item) { r.addStray(pages, inner) })
	case bytes.Equal(item.Key, keyChanges):
		searchChanges(item.Value, add)
	case whole:
		add(change{key: string(item.Key), value: value})
	}
}

// any returns the value that is sure, or else a stray, or else nil.
func (r *remains) any(key string) []byte {
	if strays := r.strays[key]; len(strays) > 0 {
		return strays[len(strays)-1]
	}
	return r.sure[key]
}

// mayLack reports whether the key may have been in the file, though it is not among the sure ones.
func (r *remains) mayLack(key string) bool {
	_, known := r.sure[key]
	return !known && slices.ContainsFunc(r.gaps, func(g boltpages.Gap) bool { return g.Covers(key) })
}

// byRoute sorts the keys that have a value, sure or stray, by their routes.
func (r *remains) byRoute() map[string][]string {
	keys := map[string][]string{}
	for _, key := range slices.Sorted(func(yield func(string) bool) {
		maps.Keys(r.sure)(yield)
		maps.Keys(r.strays)(yield)
	}) {
		at := parsePlace(key)
		if name := cmp.Or(at.route, at.name); r.any(key) != nil && (event.ValidRoute(name) || name == recordsRoute) {
			keys[name] = append(keys[name], key)
		}
	}
	return keys
}
