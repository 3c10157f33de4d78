// Package idempotency tells whether two requests are the same event. It reads
// a key from a request as n8n would read it, confines the key to a scope, and
// fingerprints the body, so that a store needs to compare only digests.
package idempotency

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
)

// MaxKeyBytes is the longest key, with all its parts.
const MaxKeyBytes = 1024

// Digest is the first half of a SHA-256 sum.
type Digest [16]byte

// Sum digests a list of texts. No two lists share their input to the hash.
func Sum(texts ...string) Digest {
	input := make([]byte, 0, 256)
	for _, text := range texts {
		input = binary.AppendUvarint(input, uint64(len(text)))
		input = append(input, text...)
	}
	return digest(input)
}

func digest(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(sum[:len(Digest{})])
}

// Reader identifies the requests of one route.
type Reader struct {
	// Keys are tried in order. The first whose parts are all present is the key.
	Keys [][]Part
	// Scope confines a key, together with the host, the method and the path.
	Scope []Part
	// AnyHost leaves the host out of the scope.
	AnyHost bool
	// Volatile names JSON members that a sender changes from one try to the next.
	// They are left out of the fingerprint, at the top level or in a top-level array's items.
	Volatile []string
	// Omit does the same for JSON members at any depth, where the step * matches all, and for form fields and query parameters.
	Omit []Part
	// Query says when requests with different queries are different events.
	Query QueryRule
	// QueryNames, if set, are the only parameters that count for that.
	QueryNames []string
	// MaxBody limits the decompressed body, in bytes.
	MaxBody int64
}

// QueryRule says when a request's query is part of its key.
type QueryRule int

const (
	// QueryNever leaves it out, as suits signed requests whose query anybody could change.
	QueryNever QueryRule = iota
	// QueryWithBody adds it to a key that has the part body, unless the key or the scope names a query parameter.
	QueryWithBody
	// QueryAlways adds it to every key.
	QueryAlways
)

// Identity is what makes a request one event and not another.
type Identity struct {
	// Key is the sender's own name for the event, with its parts joined by "|".
	// It is empty if the request has none, and then Slot is zero.
	Key string
	// Slot is the scoped key. At most one event may hold it.
	Slot Digest
	// Fingerprint is equal for bodies that are the same once decoded.
	Fingerprint Digest
	// Content is equal for those, and also for JSON bodies with the same members in another order.
	Content Digest
	// Scoped reports whether any part of the Reader's Scope had a value.
	Scoped bool
	// ByBody reports whether the key has the part body, and so is no name that the sender gave.
	ByBody bool

	slotLessQuery Digest
}

// SlotWithoutQuery returns the slot that the request would have with no query, which is where
// earlier releases stored it. It reports false if the query is no part of Slot.
func (id Identity) SlotWithoutQuery() (Digest, bool) {
	return id.slotLessQuery, id.slotLessQuery != Digest{}
}

func (rd Reader) decode(r *http.Request, body []byte) (*message, error) {
	body, err := Decompress(r.Header.Get("Content-Encoding"), body, rd.MaxBody)
	if err != nil {
		return nil, err
	}
	m := &message{request: r}
	if err = rd.decodeJSON(m, body); err != nil {
		return nil, err
	}
	if !m.isJSON {
		return m, rd.decodeOther(m)
	}
	if len(rd.Volatile) > 0 {
		m.fingerprint = digest(without(m.stable.text, rd.Volatile))
	} else {
		m.fingerprint = digest(m.stable.text)
	}
	return m, nil
}

// decodeJSON gives a message its content: JSON without its byte order mark and white space, and any other body as it is.
func (rd Reader) decodeJSON(m *message, body []byte) (err error) {
	if m.json, err = parseJSON(body, rd.Volatile); errors.Is(err, errNotJSON) {
		m.content = body
		return nil
	}
	if m.content, m.isJSON, m.stable = m.json.text, err == nil, m.json; m.isJSON && has(rd.Omit, "json") {
		m.stable, err = parseJSON(omitJSON(m.content, rd.Omit), rd.Volatile)
	}
	return err
}

// decodeOther is for a body that isn't JSON in UTF-8.
func (rd Reader) decodeOther(m *message) (err error) {
	kind, params, _ := mime.ParseMediaType(m.request.Header.Get("Content-Type"))
	hashed := m.content
	if strings.HasPrefix(kind, "multipart/") {
		// Clients pick a new boundary for every try.
		m.boundary = params["boundary"]
		hashed = bytes.ReplaceAll(m.content, []byte("--"+m.boundary), []byte("--"))
	} else if _, name := charset.Lookup(params["charset"]); name == "utf-16le" {
		// Of the charsets that n8n reads, only this one spells ASCII in another way.
		text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(m.content) // it replaces what is invalid
		err = rd.decodeJSON(m, text)
	}
	if omitted := names(rd.Omit, "form"); len(omitted) > 0 {
		if kept, found := omitFields(m, omitted); found {
			hashed = kept
		}
	}
	m.fingerprint = digest(hashed)
	return err
}

// scope lists what confines a request's key, and reports whether any part of Scope is among it.
func (rd Reader) scope(m *message) (scope []string, scoped bool) {
	var host string
	if !rd.AnyHost {
		host = strings.TrimSuffix(strings.ToLower((&url.URL{Host: m.request.Host}).Hostname()), ".")
	}
	scope = []string{host, m.request.Method, NormalizePath(m.request.URL.Path)}
	for _, part := range rd.Scope {
		if value := part.value(m); value != "" {
			scope, scoped = append(scope, part.String(), value), true
		}
	}
	return scope, scoped
}

// Values reads parts of a request as a key's are read, with "" for each that it lacks.
// scope is equal for the requests among which a key counts.
func (rd Reader) Values(r *http.Request, body []byte, parts []Part) (values []string, scope Digest, err error) {
	m, err := rd.decode(r, body)
	if err != nil {
		return nil, scope, err
	}
	for _, part := range parts {
		values = append(values, part.value(m))
	}
	confines, _ := rd.scope(m)
	return values, Sum(confines...), nil
}

// Identify reads the identity of a request whose raw body is given apart.
func (rd Reader) Identify(r *http.Request, body []byte) (Identity, error) {
	m, err := rd.decode(r, body)
	if err != nil {
		return Identity{}, err
	}
	scope, scoped := rd.scope(m)
	id := Identity{Fingerprint: m.fingerprint, Content: m.fingerprint, Scoped: scoped}
	if m.isJSON {
		id.Content = m.stable.content
	}
	parts, values := rd.firstKey(m)
	if id.Key = strings.Join(values, "|"); id.Key == "" {
		return id, nil
	}
	if len(id.Key) > MaxKeyBytes {
		return Identity{}, ErrKeyTooLong
	}
	scope = append(scope, "") // no part has this name, so it ends the scope
	for i, part := range parts {
		scope = append(scope, part.String(), values[i])
	}
	id.Slot, id.ByBody = Sum(scope...), has(parts, "body")
	if rd.Query == QueryAlways || rd.Query == QueryWithBody && id.ByBody && !has(parts, "query") && !has(rd.Scope, "query") {
		if query := rd.query(r, rd.QueryNames); len(query) > 0 {
			id.slotLessQuery, id.Slot = id.Slot, Sum(slices.Concat(scope, []string{"?"}, query)...)
		}
	}
	return id, nil
}

func has(parts []Part, source string) bool {
	return slices.ContainsFunc(parts, func(p Part) bool { return p.source == source })
}

func (rd Reader) firstKey(m *message) ([]Part, []string) {
	for _, parts := range rd.Keys {
		values := make([]string, 0, len(parts))
		for _, part := range parts {
			if value := part.value(m); value != "" {
				values = append(values, value)
			}
		}
		if len(values) == len(parts) {
			return parts, values
		}
	}
	return nil, nil
}

// NormalizePath gives one spelling to the percent-decoded paths that n8n takes
// for one webhook: no trailing slash, and the first segment in lower case.
func NormalizePath(path string) string {
	first, rest, nested := strings.Cut(strings.TrimPrefix(strings.TrimRight(path, "/"), "/"), "/")
	if !nested {
		return "/" + strings.ToLower(first)
	}
	return "/" + strings.ToLower(first) + "/" + rest
}

// Claim is the result of asking for a slot.
type Claim int

const (
	// First means the slot was free: the request is a new event.
	First Claim = iota
	// Duplicate means an event with the same body holds the slot.
	Duplicate
	// Conflict means an event with another body holds the slot.
	Conflict
)

// Against returns the claim of this request, given the Content or the Fingerprint
// of the event that holds its slot, or nil if the slot is free.
func (id Identity) Against(holder *Digest) Claim {
	switch {
	case holder == nil:
		return First
	case *holder == id.Fingerprint, *holder == id.Content && id.Content != Digest{}:
		return Duplicate
	}
	return Conflict
}
