package boltpages

// Item is one key of a bucket. Bucket is set if its value is another bucket.
type Item struct {
	Key, Value []byte
	Bucket     *Bucket
	// child is the page that an item of a branch leads to.
	child uint64
}

// Bucket is a tree of pages, or a small one that lies within its parent's page.
type Bucket struct {
	Sequence uint64
	root     uint64
	inline   []byte
}

// IsInline reports whether the bucket has no pages of its own.
func (b Bucket) IsInline() bool { return b.root == 0 }

type page struct {
	isLeaf bool
	items  []Item
	// length is how many bytes the items take up.
	length int64
}

// page returns what can be read of a page, and what is wrong with it or "".
func (f *File) page(id uint64) (p page, fault string) {
	if id < firstDataPage || id >= uint64(f.size/f.pageSize) {
		return p, "lies outside the file"
	}
	raw := f.read(int64(id)*f.pageSize, f.pageSize)
	if len(raw) < pageHeaderLen || order.Uint64(raw) != id {
		return p, "is overwritten"
	}
	span := 1 + int64(order.Uint32(raw[12:]))
	if span > 1 {
		raw = f.read(int64(id)*f.pageSize, span*f.pageSize)
	}
	p, fault = parsePage(raw)
	if fault == "" && f.pagesFor(p.length) != span {
		fault = "has the wrong length"
	}
	return p, fault
}

func (f *File) pagesFor(length int64) int64 { return (length + f.pageSize - 1) / f.pageSize }

func parsePage(raw []byte) (p page, fault string) {
	if len(raw) < pageHeaderLen {
		return p, "is cut off"
	}
	kind, count := order.Uint16(raw[8:]), int64(order.Uint16(raw[10:]))
	p.isLeaf = kind == leafPage
	if !p.isLeaf && (kind != branchPage || count == 0) {
		return p, "is of no known kind"
	}
	p.length = pageHeaderLen + count*elementLen
	for at := int64(pageHeaderLen); at < pageHeaderLen+count*elementLen; at += elementLen {
		if at+elementLen > int64(len(raw)) {
			return p, "is cut off"
		}
		item, start, end := parseElement(raw, at, p.isLeaf)
		// bbolt writes each item right after the one before.
		if item.Key == nil || start != p.length {
			fault = "has an item out of place"
		}
		if item.Key != nil {
			p.items, p.length = append(p.items, item), end
		}
	}
	return p, fault
}

// parseElement returns an item and where its bytes lie. Its Key is nil if it is unreadable.
func parseElement(raw []byte, at int64, isLeaf bool) (item Item, start, end int64) {
	word := func(i int64) int64 { return int64(order.Uint32(raw[at+4*i:])) }
	var flags, keyLen, valueLen int64
	if isLeaf {
		flags, start, keyLen, valueLen = word(0), at+word(1), word(2), word(3)
	} else {
		start, keyLen, item.child = at+word(0), word(1), order.Uint64(raw[at+8:])
	}
	end = start + keyLen + valueLen
	if end > int64(len(raw)) || keyLen == 0 || flags > bucketElement {
		return Item{}, start, end
	}
	item.Key, item.Value = raw[start:start+keyLen], raw[start+keyLen:end]
	if flags == bucketElement {
		if valueLen < bucketHeaderLen {
			return Item{}, start, end
		}
		item.Bucket = &Bucket{root: order.Uint64(item.Value), Sequence: order.Uint64(item.Value[8:]), inline: item.Value[bucketHeaderLen:]}
	}
	return item, start, end
}
