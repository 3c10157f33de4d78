package readable

import (
	"html"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Contains reports whether a body has a piece of text, in any letter case: as it is shown, or with the escapes of JSON, XML or a form undone or left.
func Contains(h http.Header, body []byte, piece string) bool {
	piece = strings.ToLower(piece)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), piece) }
	d := parse(h, body)
	text := d.String()
	return has(text) ||
		strings.Contains(text, `\`) && has(unescapeJSON(text)) ||
		strings.Contains(text, "&") && has(html.UnescapeString(text)) ||
		d.fields != nil && has(string(body))
}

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
