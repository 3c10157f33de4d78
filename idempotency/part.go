package idempotency

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/hookguard/hookguard/internal/form"
	"github.com/hookguard/hookguard/internal/jsonpath"
)

// Part names one value of a request.
type Part struct {
	source, name string
	path         jsonpath.Path
}

// ParsePart reads json:<path>, header:<name>, query:<name>, form:<name>, xml:<path>,
// path or body. A JSON path is member names and array indexes joined by dots, with \.
// for a dot inside a name. An XML path is elements from the root, and may end in @attribute.
func ParsePart(text string) (Part, error) {
	source, name, _ := strings.Cut(text, ":")
	switch {
	case text == "body", text == "path":
		return Part{source: source}, nil
	case name == "":
	case source == "json", source == "xml":
		path, err := jsonpath.Parse(name)
		if err != nil {
			return Part{}, fmt.Errorf("%q %w: write a path such as json:items.0.id, and put spaces between parts", text, err)
		}
		return Part{source: source, name: name, path: path}, nil
	case source == "header" && httpguts.ValidHeaderFieldName(name):
		return Part{source: source, name: http.CanonicalHeaderKey(name)}, nil
	case source == "query", source == "form":
		return Part{source: source, name: name}, nil
	}
	return Part{}, fmt.Errorf("%q is not a part: write json:<path>, header:<name>, query:<name>, form:<name>, xml:<path>, path or body", text)
}

// ParseParts reads each text with ParsePart.
func ParseParts(texts ...string) ([]Part, error) {
	parts := make([]Part, len(texts))
	for i, text := range texts {
		var err error
		if parts[i], err = ParsePart(text); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// String returns the part in the form that ParsePart reads.
func (p Part) String() string {
	if p.name == "" {
		return p.source
	}
	return p.source + ":" + p.name
}

// message is a request with its body decoded.
type message struct {
	request     *http.Request
	content     []byte
	isJSON      bool
	boundary    string
	fingerprint Digest
	// With isJSON, json is the content, and stable is that less what the Reader omits.
	json, stable document
}

// value returns the part's text, or "" if the request lacks it.
func (p Part) value(m *message) string {
	switch p.source {
	case "json":
		if !m.isJSON {
			return ""
		}
		return keyText(m.json.find(p.path))
	case "header":
		value := strings.Join(m.request.Header.Values(p.name), ", ")
		// The IETF's draft quotes this header's value, and most clients don't.
		if p.name == "Idempotency-Key" && strings.HasPrefix(value, `"`) {
			if bare, err := strconv.Unquote(value); err == nil {
				return bare
			}
		}
		return value
	case "path":
		return NormalizePath(m.request.URL.Path)
	case "query":
		return form.Only(m.request.URL.RawQuery, p.name)
	case "form":
		if m.boundary == "" {
			return form.Only(string(m.content), p.name)
		}
		return only(multipartValues(m, p.name))
	case "xml":
		return xmlValue(m.content, p.path)
	}
	return hex.EncodeToString(m.fingerprint[:])
}

// only treats a repeated field as missing, because n8n reads it as an array.
func only(values []string) string {
	if len(values) != 1 {
		return ""
	}
	return values[0]
}

func keyText(node gjson.Result) string {
	switch {
	case node.Type == gjson.Number:
		return strings.Clone(node.Raw)
	case node.Type != gjson.String:
		return ""
	case strings.ContainsRune(node.Str, utf8.RuneError):
		// Different lone surrogates all decode to one replacement character.
		return strings.Clone(node.Raw)
	}
	return strings.Clone(node.Str)
}

func multipartValues(m *message, name string) []string {
	var values []string
	parts := multipart.NewReader(bytes.NewReader(m.content), m.boundary)
	for {
		part, err := parts.NextPart()
		if err != nil {
			return values
		}
		if part.FormName() != name || part.FileName() != "" {
			continue
		}
		if value, err := io.ReadAll(part); err == nil {
			values = append(values, string(value))
		}
	}
}
