package filestore

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/boltpages"
)

// layout is the top-level buckets of a file, by name, and what is wrong above them.
type layout struct {
	pages   *boltpages.File
	buckets map[string]boltpages.Bucket
	info    map[string][]byte
	faults  []string
}

func readLayout(f *os.File) (*layout, error) {
	stat, err := f.Stat()
	if err != nil {
		return nil, err
	}
	l := &layout{pages: boltpages.Open(f, stat.Size()), buckets: map[string]boltpages.Bucket{}, info: map[string][]byte{}}
	l.faults = slices.Clone(l.pages.Faults)
	l.note(l.pages.Walk(l.pages.Root(), func(item boltpages.Item) {
		if item.Bucket != nil {
			l.buckets[string(item.Key)] = *item.Bucket
		}
	}))
	l.walk(bucketInfo, func(item boltpages.Item) { l.info[string(item.Key)] = item.Value })
	version, _ := strconv.Atoi(string(l.info[string(keyFormat)]))
	// A later format rewrites the census under its own rules, or one changed bit would pass for an upgrade.
	if _, err := decodeCensus(l.info[string(keyCensus)]); version > format && (err != nil || version > 9) {
		return nil, store.NewerFormatError(version)
	}
	isCurrent := version == format && l.has(bucketData) && l.has(bucketJournal) && !l.has(bucketOldJournal)
	isOld := version == 1 && l.has(bucketOldData) && l.has(bucketOldJournal) && !l.has(bucketData)
	if !isCurrent && !isOld && !l.pages.IsNew() {
		l.faults = append(l.faults, "its table of contents is unreadable")
	}
	return l, nil
}

func (l *layout) has(bucket []byte) bool {
	_, ok := l.buckets[string(bucket)]
	return ok
}

func (l *layout) note(gaps []boltpages.Gap) []boltpages.Gap {
	for _, gap := range gaps {
		l.faults = append(l.faults, gap.What)
	}
	return gaps
}

// walk visits a top-level bucket, if the file has it.
func (l *layout) walk(bucket []byte, visit func(boltpages.Item)) []boltpages.Gap {
	if !l.has(bucket) {
		return nil
	}
	hasBuckets := bytes.Equal(bucket, bucketJournal) || bytes.Equal(bucket, bucketOldJournal)
	return l.note(l.pages.Walk(l.buckets[string(bucket)], func(item boltpages.Item) {
		if item.Bucket != nil && !hasBuckets {
			l.faults = append(l.faults, "a value is marked as a bucket")
		}
		visit(item)
	}))
}

// walkJournal visits the changes that can be read, in order, and reports whether those are all.
func (l *layout) walkJournal(visit func(change)) (whole bool) {
	bucket, cut := bucketJournal, changeReader(cutChange)
	if l.has(bucketOldJournal) {
		bucket, cut = bucketOldJournal, cutUncheckedChange
	}
	faults, entries := len(l.faults), uint64(0)
	l.walk(bucket, func(entry boltpages.Item) {
		entries++
		if entry.Bucket == nil || !bytes.Equal(entry.Key, binary.BigEndian.AppendUint64(nil, entries)) {
			entries = math.MaxUint32 // so that the count is wrong
		}
		if entry.Bucket != nil && !l.walkEntry(*entry.Bucket, cut, visit) {
			l.faults = append(l.faults, errCorruptJournal.Error())
		}
	})
	if entries != l.buckets[string(bucket)].Sequence {
		l.faults = append(l.faults, "its journal lacks an entry")
	}
	return len(l.faults) == faults
}

func (l *layout) walkEntry(entry boltpages.Bucket, cut changeReader, visit func(change)) (whole bool) {
	isOld := l.has(bucketOldJournal)
	gaps := l.pages.Walk(entry, func(item boltpages.Item) {
		count, err := eachChange(item.Value, cut, visit)
		whole = err == nil && bytes.Equal(item.Key, keyChanges) && item.Bucket == nil && (isOld || count == entry.Sequence)
		if err != nil && !isOld {
			searchChanges(item.Value, visit)
		}
	})
	return whole && len(gaps) == 0
}

// searchChanges visits every whole change in bytes of which some are damaged.
func searchChanges(data []byte, visit func(change)) {
	for len(data) > 0 {
		c, rest, err := cutChange(data)
		if err != nil {
			data = data[1:]
			continue
		}
		visit(c)
		data = rest
	}
}

// inspect reads all of a file. Damage to one value leaves the rest usable; any other doesn't.
func inspect(f *os.File) (store.Damage, error) {
	found := store.Damage{Path: f.Name()}
	l, err := readLayout(f)
	if err != nil {
		return found, err
	}
	var keys census
	broken := map[string]bool{}
	l.walk(bucketData, func(item boltpages.Item) {
		keys.add(item.Key)
		if _, whole := unseal(item.Key, item.Value); !whole {
			broken[string(item.Key)] = true
		}
	})
	l.walk(bucketOldData, func(boltpages.Item) {})
	l.walkJournal(func(c change) { delete(broken, c.key) })
	if stored, err := decodeCensus(l.info[string(keyCensus)]); l.has(bucketData) && (err != nil || stored != keys) {
		l.faults = append(l.faults, "keys are changed or missing")
	}
	if err := l.pages.Err(); err != nil {
		l.faults = []string{"the disk can't read it: " + err.Error()}
	}
	l.faults = append(l.faults, nameBroken(&found, broken)...)
	if len(l.faults) > 0 {
		return store.Damage{Path: f.Name(), Unusable: &store.DamageError{Path: f.Name(), What: l.faults[0]}}, nil
	}
	return found, nil
}

// nameBroken notes the damaged values that the file can be used with, and returns what is wrong with the others.
func nameBroken(found *store.Damage, broken map[string]bool) (faults []string) {
	for _, key := range slices.Sorted(maps.Keys(broken)) {
		switch at := parsePlace(key); {
		case at.part != 0:
			found.Events = append(found.Events, event.JoinID(at.route, at.name))
		case at.route == recordsRoute && at.kind == keysTable:
			found.Notes = append(found.Notes, "a record of alerts, counts, resumes or hookguard_seen is unreadable")
		case at.kind == keysTable:
			found.Notes = append(found.Notes, "a key of route "+at.route+" is unreadable, so a request with it is taken for a conflict")
		case strings.HasPrefix(key, string(tablesOf(at.route).traces())):
			found.Notes = append(found.Notes, "a search can't find one finished event of route "+at.route)
		case at.kind == reviewsTable:
			found.Notes = append(found.Notes, "a decision on route "+at.route+" is unreadable")
		default:
			faults = append(faults, errDamagedIndex.Error())
		}
	}
	slices.Sort(found.Events)
	found.Events, found.Notes = slices.Compact(found.Events), slices.Compact(found.Notes)
	return faults
}
