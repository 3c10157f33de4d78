// Package idempotency tells whether two requests are the same event. It reads
// a key from a request as n8n would read it, confines the key to a scope, and
// fingerprints the body, so that a store needs to compare only digests.
package idempotency

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"mime"
	"net/http"
	"net/url"
	"strings"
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
	// MaxBody limits the decompressed body, in bytes.
	MaxBody int64
}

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
}

func (rd Reader) decode(r *http.Request, body []byte) (*message, error) {
	body, err := Decompress(r.Header.Get("Content-Encoding"), body, rd.MaxBody)
	if err != nil {
		return nil, err
	}
	m := &message{request: r}
	if m.content, m.isJSON, err = canonical(body); err != nil {
		return nil, err
	}
	m.fingerprint = digest(m.content)
	if m.isJSON && len(rd.Volatile) > 0 {
		m.fingerprint = digest(without(m.content, rd.Volatile))
	}
	if !m.isJSON {
		if kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); strings.HasPrefix(kind, "multipart/") {
			// Clients pick a new boundary for every try.
			m.boundary = params["boundary"]
			m.fingerprint = digest(bytes.ReplaceAll(m.content, []byte("--"+m.boundary), []byte("--")))
		}
	}
	return m, nil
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
		id.Content = contentDigest(m.content, rd.Volatile)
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
	id.Slot = Sum(scope...)
	return id, nil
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
