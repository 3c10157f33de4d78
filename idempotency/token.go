package idempotency

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
)

// Each skip function steps over one JSON token, by the rules of encoding/json, and returns the offset past it, or fault.
// fault lies past every text, so the next step fails too.
const fault = math.MaxInt - 16

// byteAt returns 0, which JSON never has, past the end.
func byteAt(text []byte, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipMark(text []byte, at int, mark byte) int {
	if byteAt(text, at) != mark {
		return fault
	}
	return at + 1
}

func skipScalar(text []byte, at int) int {
	switch c := byteAt(text, at); {
	case c == '"':
		end, _ := skipString(text, at)
		return end
	case c <= '9':
		return skipNumber(text, at)
	case len(text)-at >= 5 && string(text[at:at+5]) == "false":
		return at + 5
	case len(text)-at >= 4 && (string(text[at:at+4]) == "true" || string(text[at:at+4]) == "null"):
		return at + 4
	}
	return fault
}

func skipNumber(text []byte, at int) int {
	if byteAt(text, at) == '-' {
		at++
	}
	if byteAt(text, at) == '0' {
		at++
	} else {
		at = skipDigits(text, at)
	}
	if byteAt(text, at) == '.' {
		at = skipDigits(text, at+1)
	}
	if c := byteAt(text, at); c == 'e' || c == 'E' {
		if sign := byteAt(text, at+1); sign == '+' || sign == '-' {
			at++
		}
		at = skipDigits(text, at+1)
	}
	return at
}

func skipDigits(text []byte, at int) int {
	end := at
	for byteAt(text, end)-'0' <= 9 {
		end++
	}
	if end == at {
		return fault
	}
	return end
}

func skipString(text []byte, at int) (end int, escaped bool) {
	for at = skipMark(text, at, '"'); ; {
		// Eight bytes at a time, up to the first that is a quote, a backslash or a control character.
		for ; at+8 <= len(text); at += 8 {
			const ones = 0x0101010101010101
			w := binary.LittleEndian.Uint64(text[at : at+8])
			if special := (((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones) | (w - ones*' ')) &^ w & (ones << 7); special != 0 {
				at += bits.TrailingZeros64(special) >> 3
				break
			}
		}
		switch c := byteAt(text, at); {
		case c == '"':
			return at + 1, escaped
		case c == '\\':
			at, escaped = skipEscape(text, at), true
		case c < ' ':
			return fault, false
		default:
			at++
		}
	}
}

func skipEscape(text []byte, at int) int {
	switch c := byteAt(text, at+1); {
	case c == 'u' && at+6 <= len(text) && len(bytes.TrimLeft(text[at+2:at+6], "0123456789abcdefABCDEF")) == 0:
		return at + 6
	case strings.IndexByte(`"\/bfnrt`, c) >= 0:
		return at + 2
	}
	return fault
}

// stripSpace drops the white space next to brackets, commas and colons. Any other outside a string is a fault, and stays one.
func stripSpace(text []byte) []byte {
	isSpace := func(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }
	isMark := func(c byte) bool { return c == ',' || c == ':' || opens(c) || c == '}' || c == ']' }
	out, from := make([]byte, 0, len(text)), 0
	for at := 0; at < len(text); {
		switch start := at; {
		case text[at] == '"':
			at, _ = skipString(text, at)
		case isSpace(text[at]):
			for isSpace(byteAt(text, at)) {
				at++
			}
			if isMark(byteAt(text, start-1)) || isMark(byteAt(text, at)) {
				out, from = append(out, text[from:start]...), at
			}
		default:
			at++
		}
	}
	return append(out, text[from:]...)
}
