// Package redact keeps credentials and event data out of what people and models are shown.
package redact

import (
	"strconv"
	"strings"
	"unicode"
)

// Mask stands in for what was taken out.
const Mask = "[redacted]"

const cutMark = "…"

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
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(cutMark)], "") + cutMark
}

// CutMiddle is Cut for a key or an id, which often differs from the next only at its end.
func CutMiddle(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	tail := (limit - len(cutMark)) / 2
	return Cut(text, limit-tail) + strings.ToValidUTF8(text[len(text)-tail:], "")
}

// IsCut reports whether a text may have been shortened by Cut or CutMiddle.
func IsCut(text string) bool { return strings.Contains(text, cutMark) }
