package readable

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/internal/redact"
)

// Comparison is how a body differs from the first that came with its key.
type Comparison struct {
	Differences []Difference `json:"differences"`
	// More counts the differences that are left out.
	More int `json:"more,omitzero"`
}

// Difference is one value that differs. It is "" on the side that lacks it.
type Difference struct {
	// At is a JSON path, a form's field or a line.
	At    string `json:"at"`
	First string `json:"first"`
	This  string `json:"this"`
}

const (
	maxDifferences = 50
	maxValue       = 200
	// maxCompared is the largest text that is compared value by value, which takes many times its size in memory.
	maxCompared = 1 << 20
	// maxDepth is where nested values begin to be compared whole.
	maxDepth = 12
)

// Compare lists the first differences between two bodies.
func Compare(firstHeader http.Header, firstBody []byte, header http.Header, body []byte) *Comparison {
	var t turn
	defer t.end()
	a, b := t.parse(firstHeader, firstBody), t.parse(header, body)
	first, this := values{"body": a.String()}, values{"body": b.String()}
	if max(len(first["body"]), len(this["body"])) <= maxCompared {
		first, this = a.values(), b.values()
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(this))
	slices.Sort(names)
	c := &Comparison{Differences: []Difference{}}
	for _, name := range slices.Compact(names) {
		switch x, y := first[name], this[name]; {
		case x == y:
		case len(c.Differences) == maxDifferences:
			c.More++
		default:
			x, y = fromDifference(x, y)
			c.Differences = append(c.Differences, Difference{At: redact.CutMiddle(name, maxValue), First: x, This: y})
		}
	}
	return c
}

// fromDifference shortens two long values so that the place where they part stays.
func fromDifference(a, b string) (string, string) {
	common := 0
	for common < min(len(a), len(b)) && a[common] == b[common] {
		common++
	}
	if skip := common - maxValue/4; skip > 0 && max(len(a), len(b)) > maxValue {
		a, b = "…"+strings.ToValidUTF8(a[skip:], ""), "…"+strings.ToValidUTF8(b[skip:], "")
	}
	return strings.Clone(redact.Cut(a, maxValue)), strings.Clone(redact.Cut(b, maxValue))
}

// values has a body's values by their places. None is "".
type values map[string]string

func (d document) values() values {
	all := values{}
	switch {
	case d.isJSON:
		all.addJSON("", json.RawMessage(d.text), 0)
	case d.fields != nil:
		for _, f := range d.fields {
			all[f.name] = strings.TrimPrefix(all[f.name]+", "+strconv.Quote(f.value), ", ")
		}
	default:
		for i, line := range strings.Split(d.text, "\n") {
			all["line "+strconv.Itoa(i+1)] = strconv.Quote(line)
		}
	}
	return all
}

func (all values) addJSON(path string, raw json.RawMessage, depth int) {
	var (
		members map[string]json.RawMessage
		items   []json.RawMessage
	)
	switch {
	case depth < maxDepth && len(path) < maxValue && raw[0] == '{' && json.Unmarshal(raw, &members) == nil && len(members) > 0:
		for name, value := range members {
			all.addJSON(path+"."+strings.ReplaceAll(name, ".", `\.`), value, depth+1)
		}
	case depth < maxDepth && len(path) < maxValue && raw[0] == '[' && json.Unmarshal(raw, &items) == nil && len(items) > 0:
		for i, item := range items {
			all.addJSON(path+"."+strconv.Itoa(i), item, depth+1)
		}
	case path == "":
		all["body"] = string(raw)
	default:
		all[path[1:]] = string(raw)
	}
}
