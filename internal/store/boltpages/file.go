// Package boltpages reads a bbolt file without trusting it.
//
// bbolt maps its file into memory and follows whatever it finds there, so damage makes it panic, also in
// goroutines of its own. This reader checks every offset, and goes on past what it can't read.
package boltpages

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// The layout of bbolt's version 2.
const (
	magic, version = 0xED0CDAED, 2

	pageHeaderLen, elementLen, bucketHeaderLen = 16, 16, 16
	metaLen, metaSumAt                         = 64, 56
	branchPage, leafPage                       = 1, 2
	bucketElement                              = 1
	firstDataPage                              = 2
)

var order = binary.NativeEndian

type meta struct {
	pageSize          int64
	root, pages, txid uint64
}

// File is a bbolt file as its newest whole header describes it.
type File struct {
	// Faults says what is wrong with the file's headers or its length.
	Faults []string

	source io.ReaderAt
	size   int64
	meta
	used map[uint64]bool
	err  error
}

// Open reads the headers of a file of the given size.
func Open(source io.ReaderAt, size int64) *File {
	f := &File{source: source, size: size, used: map[uint64]bool{}}
	first, firstOK := f.readMeta(0)
	f.pageSize = cmp.Or(first.pageSize, int64(os.Getpagesize()))
	second, secondOK := f.readMeta(f.pageSize)
	switch {
	case secondOK && (!firstOK || second.txid > first.txid):
		f.meta = second
	case firstOK:
		f.meta = first
	}
	if !firstOK || !secondOK {
		// bbolt would use the other without a word, and so undo the last commit.
		f.Faults = append(f.Faults, "a header page is unreadable")
	}
	if whole := int64(f.pages) * f.pageSize; size < whole {
		f.Faults = append(f.Faults, fmt.Sprintf("it is cut off after %d of %d bytes", size, whole))
	}
	return f
}

func (f *File) readMeta(at int64) (m meta, ok bool) {
	raw := f.read(at+pageHeaderLen, metaLen)
	if len(raw) < metaLen || order.Uint32(raw) != magic || order.Uint32(raw[4:]) != version {
		return m, false
	}
	sum := fnv.New64a()
	sum.Write(raw[:metaSumAt])
	if sum.Sum64() != order.Uint64(raw[metaSumAt:]) {
		return m, false
	}
	return meta{pageSize: int64(order.Uint32(raw[8:])), root: order.Uint64(raw[16:]), pages: order.Uint64(raw[40:]), txid: order.Uint64(raw[48:])}, true
}

// read returns as much of a range as the file has.
func (f *File) read(at, length int64) []byte {
	data := make([]byte, max(min(length, f.size-at), 0))
	n, err := f.source.ReadAt(data, at)
	if n < len(data) {
		f.err = cmp.Or(f.err, err)
	}
	return data[:n]
}

// Err returns the first error of the disk. What it kept from being read shows as a Gap.
func (f *File) Err() error { return f.err }

// IsNew reports whether nothing has been committed to the file yet.
func (f *File) IsNew() bool { return len(f.Faults) == 0 && f.txid <= 1 }

// Root returns the bucket that holds the top-level buckets.
func (f *File) Root() Bucket { return Bucket{root: f.root} }

// unused yields the pages that no Walk has reached.
func (f *File) unused(yield func(id uint64) bool) {
	for id := uint64(firstDataPage); int64(id)*f.pageSize < f.size; id++ {
		if !f.used[id] && !yield(id) {
			return
		}
	}
}

// Strays visits the items on every leaf page that no Walk has reached: those
// that a damaged page led to, and earlier versions of pages that are now free.
func (f *File) Strays(visit func(Item)) {
	for id := range f.unused {
		if p, _ := f.page(id); p.isLeaf {
			for _, item := range p.items {
				visit(item)
			}
		}
	}
}

// ZeroUnused overwrites every page that the file's data doesn't need. It refuses a damaged file.
func (f *File) ZeroUnused(target io.WriterAt) error {
	if len(f.Faults) > 0 || !f.walkAll(f.Root()) {
		return errors.New("the file is damaged")
	}
	zeros := make([]byte, f.pageSize)
	for id := range f.unused {
		// Writing to every page would fill in the holes of a sparse file.
		at := int64(id) * f.pageSize
		if old := f.read(at, f.pageSize); !bytes.Equal(old, zeros[:len(old)]) {
			if _, err := target.WriteAt(zeros[:len(old)], at); err != nil {
				return err
			}
		}
	}
	return f.err
}

func (f *File) walkAll(b Bucket) (whole bool) {
	whole = true
	gaps := f.Walk(b, func(item Item) {
		if item.Bucket != nil && !f.walkAll(*item.Bucket) {
			whole = false
		}
	})
	return whole && len(gaps) == 0
}
