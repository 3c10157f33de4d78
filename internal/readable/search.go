package readable

import (
	"html"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
)

// Contains reports whether a body has a piece of text, in any letter case: as it is shown, or with the escapes of JSON, XML or a form undone or left.
func Contains(h http.Header, body []byte, piece string) bool {
	piece = fold(piece)
	has := func(text string) bool { return strings.Contains(fold(text), piece) }
	d := parse(h, body)
	text := d.String()
	return has(text) ||
		strings.Contains(text, `\`) && has(unescapeJSON(text)) ||
		strings.Contains(text, "&") && has(html.UnescapeString(text)) ||
		d.fields != nil && has(string(body))
}

// fold also makes equal what only looks so, such as the two spellings of an accent, or a space that doesn't break.
func fold(text string) string { return strings.ToLower(norm.NFKC.String(text)) }

// unescapeJSON undoes the escapes in each quoted string of a text.
func unescapeJSON(text string) string {
	var plain strings.Builder
	for {
		before, rest, found := strings.Cut(text, `"`)
		if plain.WriteString(before); !found {
			return plain.String()
		}
		literal := gjson.Parse(text[len(before):])
		plain.WriteString(`"` + literal.Str + `"`)
		text = rest[min(len(rest), len(literal.Raw)-1):]
	}
}
