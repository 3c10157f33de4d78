package idempotency

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
)

// contentDigest is equal for JSON texts that differ only in the order of their members, or in the volatile ones.
// The text is valid, and has no white space.
func contentDigest(text []byte, volatile []string) Digest {
	s := sorter{text: text, volatile: volatile, out: make([]byte, 0, len(text))}
	if text[0] == '[' {
		s.volatileDepth = 1
	}
	s.value(0)
	sum := digest(s.out) // which a malformed body could have as its fingerprint
	return Sum("content", string(sum[:]))
}

// sorter rewrites JSON with each object's members in order of their names. A long object is
// replaced by its digest, so that no byte is copied again for every object around it.
type sorter struct {
	text, out []byte
	at        int
	// members is a stack, which has those of each object that is open.
	members       []member
	scratch       []byte
	volatile      []string
	volatileDepth int
}

// member has its name and its value in out[from:to].
type member struct {
	name     []byte
	from, to int
}

func (s *sorter) value(depth int) {
	start := s.at
	switch s.text[s.at] {
	case '{':
		s.object(depth)
		return
	case '[':
		s.array(depth)
		return
	case '"':
		s.skipString()
	default:
		for s.at < len(s.text) && s.text[s.at] != ',' && s.text[s.at] != ']' && s.text[s.at] != '}' {
			s.at++
		}
	}
	s.out = append(s.out, s.text[start:s.at]...)
}

func (s *sorter) skipString() {
	for s.at++; s.text[s.at] != '"'; s.at++ {
		if s.text[s.at] == '\\' {
			s.at++
		}
	}
	s.at++
}

// next steps over an opening bracket, a comma or a closing bracket, and reports whether an item follows.
func (s *sorter) next() bool {
	mark := s.text[s.at]
	if s.at++; mark == ']' || mark == '}' {
		return false
	}
	if s.text[s.at] == ']' || s.text[s.at] == '}' {
		s.at++
		return false
	}
	return true
}

func (s *sorter) array(depth int) {
	for s.out = append(s.out, '['); s.next(); s.out = append(s.out, ',') {
		s.value(depth + 1)
	}
	s.out = append(s.out, ']')
}

func (s *sorter) object(depth int) {
	start, open := len(s.out), len(s.members)
	for s.next() {
		m, nameAt := member{from: len(s.out)}, s.at
		s.skipString()
		if m.name = s.text[nameAt+1 : s.at-1]; bytes.IndexByte(m.name, '\\') >= 0 {
			m.name = []byte(gjson.ParseBytes(s.text[nameAt:s.at]).Str)
		}
		s.at++
		s.out = append(s.out, s.text[nameAt:s.at]...)
		s.value(depth + 1)
		if m.to = len(s.out); depth != s.volatileDepth || !slices.Contains(s.volatile, string(m.name)) {
			s.members = append(s.members, m)
		}
	}
	// Of two equal names the last counts, so those keep their order.
	slices.SortFunc(s.members[open:], func(a, b member) int {
		if order := bytes.Compare(a.name, b.name); order != 0 {
			return order
		}
		return a.from - b.from
	})
	sorted := append(s.scratch[:0], '{')
	for _, m := range s.members[open:] {
		sorted = append(append(sorted, s.out[m.from:m.to]...), ',')
	}
	s.scratch, s.members = sorted, s.members[:open]
	if sorted = append(sorted, '}'); len(sorted) > 4*len(Digest{}) {
		sum := digest(sorted)
		sorted = append(append(sorted[:0], '#'), sum[:]...)
	}
	s.out = append(s.out[:start], sorted...)
}
