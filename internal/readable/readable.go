// Package readable turns a stored body into what a person would read, search and compare.
package readable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/hookguard/hookguard/internal/jsonpath"
	"github.com/hookguard/hookguard/internal/redact"
)

// document is a body, decompressed. A form has fields, and anything else has text.
type document struct {
	fields []field
	text   string
	isJSON bool
}

func (t *turn) parse(h http.Header, body []byte) document {
	body = t.unpack(h, body)
	// n8n, and a route's keys, read JSON whatever its Content-Type says.
	if content := jsonpath.Trim(body); utf8.Valid(content) && json.Valid(content) {
		return document{text: string(content), isJSON: true}
	}
	contentType := h.Get("Content-Type")
	kind, params, _ := mime.ParseMediaType(contentType)
	if fields := formFields(kind, params, body); fields != nil {
		return document{fields: fields}
	}
	return document{text: decode(contentType, body)}
}

// decode returns bytes as text, or says what they are.
func decode(contentType string, data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	if kind := http.DetectContentType(data); !strings.HasPrefix(kind, "text/") {
		return fmt.Sprintf("(%d bytes that are not text: %s)", len(data), kind)
	}
	reader, _ := charset.NewReader(bytes.NewReader(data), contentType) // fails only for no bytes, which are valid
	text, _ := io.ReadAll(reader)
	return string(text)
}

func (d document) String() string {
	if d.fields == nil {
		return d.text
	}
	var lines strings.Builder
	for _, f := range d.fields {
		fmt.Fprintf(&lines, "%s = %s\n", f.name, f.value)
	}
	return lines.String()
}

// WithText lends use a whole body as text: decompressed, in UTF-8, and a form as a line for each field.
// use must not wait for anything, or call this package.
func WithText(h http.Header, body []byte, use func(string)) {
	var t turn
	defer t.end()
	use(t.parse(h, body).String())
}

// WithUnpacked is WithText for a body that is only decompressed.
func WithUnpacked(h http.Header, body []byte, use func([]byte)) {
	var t turn
	defer t.end()
	use(t.unpack(h, body))
}

// Source returns how a key's part names the body's fields: "json", "form", or "" if it has none.
func Source(h http.Header, body []byte) string {
	var t turn
	defer t.end()
	switch d := t.parse(h, body); {
	case d.isJSON:
		return "json"
	case d.fields != nil:
		return "form"
	}
	return ""
}

// Excerpt is the start of a body, fit for a page or a terminal.
type Excerpt struct {
	Text string
	// Of is the length of the whole text if this is less, or else 0.
	Of int
}

// Show returns a body's text with JSON indented, cut to limit bytes.
func Show(h http.Header, body []byte, limit int) Excerpt {
	var t turn
	defer t.end()
	d := t.parse(h, body)
	text := d.String()
	if len(text) > limit {
		return Excerpt{Text: redact.Visible(redact.Cut(text, limit)), Of: len(text)}
	}
	// Indenting grows with the square of the depth.
	const maxContainers = 2000
	var indented bytes.Buffer
	if d.isJSON && strings.Count(text, "[")+strings.Count(text, "{") < maxContainers && json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	return Excerpt{Text: redact.Visible(strings.ReplaceAll(text, "\r\n", "\n"))}
}
