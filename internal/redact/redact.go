// Package redact keeps credentials and event data out of what people and models are shown.
package redact

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// Mask stands in for what was taken out.
const Mask = "[redacted]"

const secretWords = `auth|token|secret|signature|passw|cookie|credential|session|hmac|api[-_]?key|access[-_]?key`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords + `|^(x-.*)?key$|^sig$|^code$`)
	urlText    = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+]*://)(?:[^\s/"']*@)?([^\s/?#"']+)[^\s"']*`)
	assignment = regexp.MustCompile(`(?i)((?:` + secretWords + `)\w*\\?"?\s*[:=]\s*\\?"?)(?:(?:bearer|basic)\s+)?[^\s"\\,&;]+`)
	bearer     = regexp.MustCompile(`(?i)\b(bearer\s+)[\w.~+/=-]{8,}`)
	email      = regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`)
	opaque     = regexp.MustCompile(`[\w+/=-]{24,}`)
	word       = regexp.MustCompile(`[\pL\pN]+`)
)

// Header returns a copy of h with credentials masked, and the named headers too.
func Header(h http.Header, also []string) http.Header {
	masked := make(http.Header, len(h))
	for name, values := range h {
		if isSecret(name, also) {
			values = []string{Mask}
		}
		masked[name] = values
	}
	return masked
}

// URI masks the query parameters that look like credentials, and the named ones too.
func URI(uri string, also []string) string {
	path, query, found := strings.Cut(uri, "?")
	if !found {
		return uri
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		rawName, _, _ := strings.Cut(pair, "=")
		if name, _ := url.QueryUnescape(rawName); isSecret(name, also) {
			pairs[i] = rawName + "=" + Mask
		}
	}
	return path + "?" + strings.Join(pairs, "&")
}

// Credentials returns the values that Header and URI would mask.
func Credentials(h http.Header, uri string, also []string) []string {
	_, rawQuery, _ := strings.Cut(uri, "?")
	query, _ := url.ParseQuery(rawQuery)
	var found []string
	for _, fields := range []map[string][]string{h, query} {
		for name, values := range fields {
			if isSecret(name, also) {
				found = append(found, values...)
			}
		}
	}
	return found
}

func isSecret(name string, also []string) bool {
	return secretName.MatchString(name) || slices.Contains(also, name)
}

// MaxText is the longest result of Text, in bytes.
const MaxText = 600

// maxScanned bounds the work on one error. It is well above MaxText, so that
// the cut can't leave half a secret where no pattern knows it.
const maxScanned = 8 * MaxText

// Text makes an error fit to store and show: one line of at most MaxText
// bytes, with no URL path, email address or token, and no word of four or more
// characters that comes from one of the private values. A private value that
// is JSON gives its values only, so an error can still name a field.
func Text(text string, private ...string) string {
	text = Line(Cut(text, maxScanned))
	text = urlText.ReplaceAllString(text, "$1$2")
	text = assignment.ReplaceAllString(text, "${1}"+Mask)
	text = bearer.ReplaceAllString(text, "${1}"+Mask)
	text = email.ReplaceAllString(text, Mask)
	text = opaque.ReplaceAllStringFunc(text, func(run string) string {
		if strings.ContainsAny(run, "0123456789") {
			return Mask
		}
		return run
	})
	return Cut(maskEchoes(text, private), MaxText)
}

func maskEchoes(text string, private []string) string {
	echoed := map[string]bool{}
	for _, w := range word.FindAllString(text, -1) {
		if len(w) >= 4 && w != strings.Trim(Mask, "[]") {
			echoed[w] = false
		}
	}
	for _, value := range private {
		eachValue(value, func(leaf string) {
			for w := range strings.FieldsFuncSeq(leaf, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
				if _, inText := echoed[w]; inText {
					echoed[w] = true
				}
			}
		})
	}
	return word.ReplaceAllStringFunc(text, func(w string) string {
		if echoed[w] {
			return Mask
		}
		return w
	})
}

// eachValue visits all of text but the member names of any JSON in it, in one
// pass, however deep or broken that JSON is.
func eachValue(text string, visit func(string)) {
	for {
		before, rest, found := strings.Cut(text, `"`)
		visit(before)
		if !found {
			return
		}
		literal := gjson.Parse(text[len(before):])
		text = rest[min(len(rest), len(literal.Raw)-1):]
		if !strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), ":") {
			visit(literal.Str)
		}
	}
}

// Line puts text on one line, without control characters.
func Line(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}), " ")
}

// Visible writes the characters that steer a terminal or reorder text as escapes, and keeps line breaks and tabs.
func Visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Cut shortens text to at most limit bytes, between characters, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}
