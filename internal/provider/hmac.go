package provider

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// mac is an HMAC over the body, and perhaps over a time.
type mac struct {
	textKey
	header string
	// prefix starts each signature. With a separator, the header is a list of them.
	prefix, separator string
	encoding          encoding
	// hash is SHA-256 if nil.
	hash func() hash.Hash
	// before is signed ahead of the body, with {id}, {time}, {method} and {url} filled in. after follows it.
	before, after string
	idHeader      string
	// The time is in timeHeader, or in the list after timePrefix, or in the JSON body at timeField.
	timeHeader, timePrefix, timeField string
	// unit is a second if zero.
	unit time.Duration
}

func (s mac) newHash() hash.Hash {
	if s.hash == nil {
		return sha256.New()
	}
	return s.hash()
}

func (s mac) sum(k key, m Message, stamp, url string) []byte {
	fill := strings.NewReplacer("{id}", m.header(s.idHeader), "{time}", stamp, "{method}", m.Method, "{url}", url)
	h := hmac.New(s.newHash, k.shared)
	_, _ = io.WriteString(h, fill.Replace(s.before))
	h.Write(m.Body)
	_, _ = io.WriteString(h, fill.Replace(s.after))
	return h.Sum(nil)
}

// entries returns what follows the prefix in each entry of the header that has it.
func (s mac) entries(m Message, prefix string) []string {
	all := []string{m.header(s.header)}
	if s.separator != "" {
		all = strings.Split(all[0], s.separator)
	}
	var found []string
	for _, entry := range all {
		if value, ok := strings.CutPrefix(strings.TrimSpace(entry), prefix); ok {
			found = append(found, value)
		}
	}
	return found
}

// stamp returns the signed time, as text and parsed.
func (s mac) stamp(m Message) (text string, at time.Time, err error) {
	var what string
	switch {
	case s.timeHeader != "":
		text, what = m.header(s.timeHeader), "the "+s.timeHeader+" header"
	case s.timePrefix != "":
		text, what = strings.Join(s.entries(m, s.timePrefix), ","), "the timestamp in the "+s.header+" header"
	case s.timeField != "":
		text, what = gjson.GetBytes(m.Body, s.timeField).Raw, "the body's "+s.timeField
	default:
		return "", at, nil
	}
	at, ok := parseTime(text, s.unit)
	switch {
	case text == "":
		return "", at, missing(what)
	case !ok:
		return "", at, malformed(what)
	}
	return text, at, nil
}

func (s mac) urls(m Message) []string {
	if !strings.Contains(s.before, "{url}") {
		return []string{""}
	}
	return m.urls()
}

func (s mac) verify(m Message, keys []key) (proof, error) {
	what := "the " + s.header + " header"
	if m.header(s.header) == "" {
		return proof{}, missing(what)
	}
	signatures := s.encoding.decodeAll(s.entries(m, s.prefix), s.newHash().Size())
	if len(signatures) == 0 {
		return proof{}, &Error{Malformed, fmt.Sprintf("%s is malformed: expected %s<signature of %d characters>", what, s.prefix, len(s.encoding.encode(s.newHash().Sum(nil))))}
	}
	stamp, at, err := s.stamp(m)
	if err != nil {
		return proof{}, err
	}
	for _, url := range s.urls(m) {
		for _, k := range keys {
			if k.shared != nil && containsSignature(signatures, s.sum(k, m, stamp, url)) {
				return proof{key: k, at: at, url: url}, nil
			}
		}
	}
	return proof{}, wrong(what)
}

func containsSignature(signatures [][]byte, want []byte) bool {
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(signature, want) })
}

func (s mac) sign(m *Message, p proof, now time.Time) error {
	stamp := formatTime(now, cmp.Or(s.unit, time.Second))
	value := s.prefix + s.encoding.encode(s.sum(p.key, *m, stamp, cmp.Or(p.url, s.urls(*m)[0])))
	if s.timePrefix != "" {
		value = s.timePrefix + stamp + s.separator + value
	}
	if s.timeHeader != "" {
		m.Header.Set(s.timeHeader, stamp)
	}
	m.Header.Set(s.header, value)
	return nil
}
