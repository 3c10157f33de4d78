package redact

import (
	"cmp"
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// Private is what an error may be quoting.
type Private struct {
	// Secrets are masked even if they are short, or ordinary words.
	Secrets []string
	// Data is bodies and other values. Of JSON only the values count, so an error can still name a field.
	Data []string
	// Bodies is Data that is too large to keep at hand. Each lends its text to use, when it is needed.
	Bodies []func(use func(string))
}

// words.txt has the words that errors are made of. One of these in both an error and a body is taken for chance.
//
//go:embed words.txt
var wordList string

var ordinary = func() map[string]bool {
	words := map[string]bool{}
	for _, w := range strings.Fields(wordList) {
		words[w] = true
	}
	return words
}()

func isOrdinary(w string) bool {
	w = strings.ToLower(w)
	for _, ending := range []string{"", "s", "es", "d", "ed", "ing", "ly"} {
		if stem, found := strings.CutSuffix(w, ending); found && (ordinary[stem] || ending == "ing" && ordinary[stem+"e"]) {
			return true
		}
	}
	return false
}

var (
	word = regexp.MustCompile(`[\pL\pN]+`)
	// sensitiveName matches the fields whose values are masked even if they are short or ordinary.
	sensitiveName = regexp.MustCompile(`(?i)` + secretWords + `|(first|last|full|sur|given|family|user)[-_]?name|^(pin|cvv|cvc|otp)$`)
	masks         = regexp.MustCompile(regexp.QuoteMeta(Mask) + `([ -]?` + regexp.QuoteMeta(Mask) + `)+`)
)

// minEcho is the length from which a word is not in two texts by chance.
const minEcho = 4

// echoes finds what a text has in common with private values.
type echoes struct {
	text string
	// masked has each word of the text, and whether it is to go.
	masked map[string]bool
	// quotes has the values of several words that the text has whole, and whether each is sensitive.
	quotes map[string]bool
}

func maskEchoes(text string, private []Private) string {
	e := echoes{text: text, masked: map[string]bool{}, quotes: map[string]bool{}}
	for _, w := range word.FindAllString(text, -1) {
		e.masked[w] = false
	}
	delete(e.masked, strings.Trim(Mask, "[]"))
	for _, p := range private {
		for _, secret := range p.Secrets {
			e.note(strings.TrimPrefix(secret, "Bearer "), func() bool { return true })
		}
		for _, data := range p.Data {
			e.noteData(data)
		}
		for _, lend := range p.Bodies {
			lend(e.noteData)
		}
	}
	// The longest first, so that none is broken up by one that it contains.
	for _, quote := range slices.SortedFunc(maps.Keys(e.quotes), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
		if e.quotes[quote] || slices.ContainsFunc(word.FindAllString(quote, -1), func(w string) bool { return e.masked[w] }) {
			text = strings.ReplaceAll(text, quote, Mask)
		}
	}
	text = word.ReplaceAllStringFunc(text, func(w string) string {
		if e.masked[w] {
			return Mask
		}
		return w
	})
	return masks.ReplaceAllString(text, Mask)
}

func (e echoes) noteData(data string) {
	eachValue(data, func(name, value string) { e.note(value, func() bool { return sensitiveName.MatchString(name) }) })
}

// note keeps no part of value, which would keep all of its body in memory.
func (e echoes) note(value string, isSensitive func() bool) {
	words := 0
	for w := range strings.FieldsFuncSeq(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
		words++
		if masked, inText := e.masked[w]; !inText || masked {
			continue
		}
		isWhole := len(w) == len(value) && len(w) > 1
		if len(w) >= minEcho && !isOrdinary(w) || isWhole && isSensitive() {
			e.masked[strings.Clone(w)] = true
		}
	}
	if words > 1 && strings.Contains(e.text, value) {
		e.quotes[strings.Clone(value)] = e.quotes[value] || isSensitive()
	}
}

// eachValue visits all of text but the member names of any JSON in it, in one
// pass, however deep or broken that JSON is. name is the member name before it, or "".
func eachValue(text string, visit func(name, value string)) {
	for name := ""; ; {
		before, rest, found := strings.Cut(text, `"`)
		visit(name, strings.Trim(before, ":,{}[] \t\r\n"))
		if !found {
			return
		}
		literal := gjson.Parse(text[len(before):])
		text = rest[min(len(rest), len(literal.Raw)-1):]
		if strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), ":") {
			name = literal.Str
		} else {
			visit(name, literal.Str)
		}
	}
}
