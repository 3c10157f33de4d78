package provider

import (
	"crypto"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// scheme is one way of signing.
type scheme interface {
	parseKey(secret string) (key, error)
	verify(m Message, keys []key) (proof, error)
	// sign sets m's headers, and its URI or body where the signature lives there.
	sign(m *Message, p proof, now time.Time) error
}

// key is a parsed secret. It prints as nothing.
type key struct {
	shared  []byte
	public  crypto.PublicKey
	private crypto.Signer
	// signs tells a GitLab signing token from a plain one.
	signs bool
}

func (key) String() string { return "[key]" }

// proof is what a valid signature tells.
type proof struct {
	key key
	// at is the signed time, or zero.
	at time.Time
	// url is the signed URL, or "".
	url string
}

// textKey is for the schemes whose key is the secret's own bytes.
type textKey struct{}

func (textKey) parseKey(secret string) (key, error) { return key{shared: []byte(secret)}, nil }

type encoding struct {
	encode func([]byte) string
	decode func(string) ([]byte, error)
}

var (
	hexadecimal = encoding{hex.EncodeToString, hex.DecodeString}
	base64Std   = encoding{base64.StdEncoding.EncodeToString, base64.StdEncoding.DecodeString}
	base64URL   = encoding{base64.RawURLEncoding.EncodeToString, func(text string) ([]byte, error) {
		return base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	}}
)

// maxSignatures bounds the work that one header can ask for.
const maxSignatures = 16

// decodeAll returns the signatures that are well formed and of the right size.
func (e encoding) decodeAll(texts []string, size int) [][]byte {
	var signatures [][]byte
	for _, text := range texts {
		if signature, err := e.decode(text); err == nil && len(signature) == size && len(signatures) < maxSignatures {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}

func parseTime(text string, unit time.Duration) (time.Time, bool) {
	n, err := strconv.ParseUint(text, 10, 48)
	if unit == time.Millisecond {
		return time.UnixMilli(int64(n)), err == nil
	}
	return time.Unix(int64(n), 0), err == nil
}

func formatTime(t time.Time, unit time.Duration) string {
	return strconv.FormatInt(t.UnixNano()/int64(unit), 10)
}
