package idempotency

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/internal/jsonpath"
)

var errNotJSON = errors.New("not JSON")

// document is a JSON body that has been read once, which is all the time that a large one is worth.
type document struct {
	// text is valid, and has no white space.
	text []byte
	// content is equal for texts that differ only in the order of their members, or in the volatile ones.
	content Digest
	// ends has the offset past each member, if text is an object.
	ends []int
}

// parseJSON allows a byte order mark. Its error is errNotJSON or ErrTooDeep.
func parseJSON(body []byte, volatile []string) (document, error) {
	s := sorters.Get().(*sorter)
	defer s.recycle()
	text := jsonpath.Trim(body)
	err := s.read(text, volatile)
	if errors.Is(err, errNotJSON) && opens(byteAt(text, 0)) {
		text = stripSpace(text)
		err = s.read(text, volatile)
	}
	if err != nil {
		return document{}, err
	}
	sum := digest(s.out) // which a malformed body could have as its fingerprint
	return document{text: text, content: Sum("content", string(sum[:])), ends: s.ends}, nil
}

// find is path.Find, without a walk through the members that the path doesn't enter.
func (d document) find(path jsonpath.Path) (node gjson.Result) {
	if len(d.ends) == 0 {
		return path.Find(jsonpath.Root(d.text))
	}
	from := 1
	for _, to := range d.ends {
		if name := jsonpath.Root(d.text[from:to]); name.Str == path[0] {
			node = jsonpath.Root(d.text[from+len(name.Raw)+1 : to])
		}
		from = to + 1
	}
	return path[1:].Find(node)
}
