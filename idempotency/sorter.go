package idempotency

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

const maxJSONDepth = 10_000

// sorter checks JSON that has no white space, and rewrites it with each object's members in order of their names.
// A long object is replaced by its digest, so that no byte is copied again for every object around it.
// Its steps take and return offsets, as the skip functions do.
type sorter struct {
	text, out []byte
	// members is a stack, which has those of each object that is open.
	members       []member
	ends, sorted  []int
	volatile      []string
	volatileDepth int
	tooDeep       bool
}

// member is a name and a value, which lie in the text unless either had to be rewritten into out.
type member struct {
	// rank is the name's first bytes, which decide most comparisons.
	rank                       uint64
	nameFrom, nameTo, from, to int
	rewritten                  bool
}

var sorters = sync.Pool{New: func() any { return new(sorter) }}

func (s *sorter) recycle() {
	const maxOut, maxMembers = 4 << 20, 4 << 10
	if cap(s.out) <= maxOut && cap(s.members) <= maxMembers {
		*s = sorter{out: s.out, members: s.members, sorted: s.sorted}
		sorters.Put(s)
	}
}

func (s *sorter) read(text []byte, volatile []string) error {
	*s = sorter{text: slices.Clip(text), volatile: volatile, out: slices.Grow(s.out[:0], len(text)), members: s.members[:0], sorted: s.sorted}
	if byteAt(text, 0) == '[' {
		s.volatileDepth = 1
	}
	switch end := s.value(0, 0); {
	case s.tooDeep:
		// n8n could read a key from such a body, so passing it on would let its copies through.
		return ErrTooDeep
	case end != len(text):
		return errNotJSON
	}
	return nil
}

func opens(mark byte) bool { return mark == '{' || mark == '[' }

func (s *sorter) value(at, depth int) int {
	switch mark := byteAt(s.text, at); {
	case !opens(mark):
		end := skipScalar(s.text, at)
		if end != fault {
			s.out = append(s.out, s.text[at:end]...)
		}
		return end
	case depth == maxJSONDepth:
		s.tooDeep = true
		return fault
	case mark == '{':
		return s.object(at, depth)
	}
	return s.array(at, depth)
}

func (s *sorter) array(at, depth int) int {
	s.out = append(s.out, '[')
	more := byteAt(s.text, at+1) != ']'
	if !more {
		at++
	}
	for ; more; more = byteAt(s.text, at) == ',' {
		at = s.value(at+1, depth+1)
		s.out = append(s.out, ',')
	}
	s.out = append(s.out, ']')
	return skipMark(s.text, at, ']')
}

func (s *sorter) object(at, depth int) int {
	text, start, open := s.text, len(s.out), len(s.members)
	more := byteAt(text, at+1) != '}'
	if !more {
		at++
	}
	for ; more; more = byteAt(text, at) == ',' {
		from := at + 1
		nameEnd, escaped := skipString(text, from)
		if at = skipMark(text, nameEnd, ':'); at == fault {
			return fault
		}
		s.members = append(s.members, member{})
		if escaped || opens(byteAt(text, at)) {
			at = s.rewriteMember(from, at, depth)
		} else {
			m := &s.members[len(s.members)-1]
			at = skipScalar(text, at)
			m.rank, m.nameFrom, m.nameTo, m.from, m.to = rankOf(text[from+1:nameEnd-1]), from+1, nameEnd-1, from, at
		}
		if depth == 0 {
			s.ends = append(s.ends, at)
		}
	}
	if at = skipMark(text, at, '}'); at != fault {
		s.writeObject(start, s.members[open:], depth == s.volatileDepth)
	}
	s.members = s.members[:open]
	return at
}

// rewriteMember fills in the newest member, whose name is at from and whose value is at valueAt.
func (s *sorter) rewriteMember(from, valueAt, depth int) (end int) {
	m, name := member{nameFrom: len(s.out), rewritten: true}, s.text[from+1:valueAt-2]
	if bytes.IndexByte(name, '\\') >= 0 {
		name = []byte(gjson.ParseBytes(s.text[from : valueAt-1]).Str)
	}
	m.rank, m.nameTo, m.from = rankOf(name), m.nameFrom+len(name), m.nameFrom+len(name)
	s.out = append(append(s.out, name...), s.text[from:valueAt]...)
	end = s.value(valueAt, depth+1)
	m.to = len(s.out)
	s.members[len(s.members)-1] = m
	return end
}

func rankOf(name []byte) uint64 {
	if cap(name) < 8 {
		name = append(make([]byte, 0, 8), name...)
	}
	return binary.BigEndian.Uint64(name[:8]) &^ (math.MaxUint64 >> (8 * uint(len(name))))
}

func (s *sorter) home(m *member) []byte {
	if m.rewritten {
		return s.out
	}
	return s.text
}

func (s *sorter) name(m *member) []byte { return s.home(m)[m.nameFrom:m.nameTo] }

// writeObject puts the object in the place of all that out has from start on.
func (s *sorter) writeObject(start int, members []member, mayBeVolatile bool) {
	out, sortedAt := append(s.out, '{'), len(s.out)
	for _, i := range s.order(members) {
		if m := &members[i]; !mayBeVolatile || !slices.Contains(s.volatile, string(s.name(m))) {
			out = append(append(out, s.home(m)[m.from:m.to]...), ',')
		}
	}
	if out = append(out, '}'); len(out)-sortedAt > 4*len(Digest{}) {
		sum := digest(out[sortedAt:])
		out = append(append(out[:start], '#'), sum[:]...)
	} else if sortedAt > start {
		out = append(out[:start], out[sortedAt:]...)
	}
	s.out = out
}

// order returns the members' indexes by name. Of two equal names the last counts, so those keep their order.
func (s *sorter) order(members []member) []int {
	// The objects of an array mostly have the same names, so the order of the last one is tried first.
	sorted := len(s.sorted) == len(members)
	for i := 1; sorted && i < len(members); i++ {
		sorted = members[s.sorted[i-1]].rank < members[s.sorted[i]].rank
	}
	if sorted {
		return s.sorted
	}
	s.sorted = s.sorted[:0]
	for i := range members {
		s.sorted = append(s.sorted, i)
	}
	slices.SortFunc(s.sorted, func(i, j int) int {
		if a, b := members[i].rank, members[j].rank; a != b {
			return cmp.Compare(a, b)
		}
		return cmp.Or(bytes.Compare(s.name(&members[i]), s.name(&members[j])), i-j)
	})
	return s.sorted
}
