package boltpages

import (
	"bytes"
	"cmp"
	"fmt"
)

// Gap is a range of a bucket's keys of which some may be missing.
type Gap struct {
	// From is the first key of the range, and To the first past it. Either is "" for an open end.
	From, To string
	What     string
}

// Covers reports whether a key lies in the gap.
func (g Gap) Covers(key string) bool { return key >= g.From && (g.To == "" || key < g.To) }

// Walk visits what can be read of a bucket's items, in order, and returns where it found damage.
// Each bucket can be walked once, since a page that is reached twice is damage.
func (f *File) Walk(b Bucket, visit func(Item)) []Gap {
	w := walk{file: f, visit: visit}
	if !b.IsInline() {
		w.descend(b.root, Gap{})
		return w.gaps
	}
	p, fault := parsePage(b.inline)
	if fault == "" && (!p.isLeaf || p.length != int64(len(b.inline))) {
		fault = "is malformed"
	}
	p.isLeaf = true // it can't lead to other pages
	w.enter(p, "a small bucket", fault, Gap{})
	return w.gaps
}

type walk struct {
	file  *File
	visit func(Item)
	gaps  []Gap
}

// descend walks a page whose keys must lie in bounds.
func (w *walk) descend(id uint64, bounds Gap) {
	f := w.file
	p, fault := f.page(id)
	if id >= f.pages {
		p, fault = page{}, "lies outside the file"
	}
	for i := range uint64(f.pagesFor(p.length)) {
		if f.used[id+i] {
			p, fault = page{}, "is in use twice"
			break
		}
		f.used[id+i] = true
	}
	// bbolt finds a page in its parent by the page's first key.
	if fault == "" && bounds.From != "" && (len(p.items) == 0 || string(p.items[0].Key) != bounds.From) {
		p, fault = page{}, "is not the one that belongs there"
		delete(f.used, id) // it may belong elsewhere, and is otherwise a stray
	}
	w.enter(p, fmt.Sprint("page ", id), fault, bounds)
}

func (w *walk) enter(p page, name, fault string, bounds Gap) {
	for i, item := range p.items {
		if !bounds.Covers(string(item.Key)) || i > 0 && bytes.Compare(p.items[i-1].Key, item.Key) >= 0 {
			fault = cmp.Or(fault, "has keys out of order")
		}
	}
	if fault != "" {
		w.gaps = append(w.gaps, Gap{From: bounds.From, To: bounds.To, What: name + " " + fault})
	}
	for i, item := range p.items {
		if p.isLeaf {
			w.visit(item)
			continue
		}
		within := Gap{From: string(item.Key), To: bounds.To}
		if i+1 < len(p.items) {
			within.To = string(p.items[i+1].Key)
		}
		w.descend(item.child, within)
	}
}
