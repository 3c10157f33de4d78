package readable

import (
	"html"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
)

// Contains reports whether a body has a piece of text, in any letter case: as it is shown, or with the escapes of JSON, XML or a form undone or left.
func Contains(h http.Header, body []byte, piece string) bool {
	piece = fold(piece)
	has := func(text string) bool { return strings.Contains(fold(text), piece) }
	var t turn
	defer t.end()
	d := t.parse(h, body)
	text := d.String()
	// JSON may be a string in other JSON, as Amazon's SNS sends it.
	for nested, depth := text, 0; depth < maxNesting && strings.Contains(nested, `\`); depth++ {
		if nested = unescapeJSON(nested); has(nested) {
			return true
		}
	}
	return has(text) ||
		strings.Contains(text, "&") && has(html.UnescapeString(text)) ||
		d.fields != nil && has(string(body))
}

// fold also makes equal what only looks so, such as the two spellings of an accent, or a space that doesn't break.
func fold(text string) string { return strings.ToLower(norm.NFKC.String(text)) }

const maxNesting = 3

var jsonEscapes = regexp.MustCompile(`(\\(u[0-9a-fA-F]{4}|["\\/bfnrt]))+`)

// unescapeJSON undoes one level of JSON's escapes, wherever they stand.
func unescapeJSON(text string) string {
	return jsonEscapes.ReplaceAllStringFunc(text, func(run string) string { return gjson.Parse(`"` + run + `"`).Str })
}
