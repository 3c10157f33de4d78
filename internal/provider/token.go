package provider

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// sameText hashes first, so that timing tells nothing of the length either.
func sameText(given string, want []byte) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256(want)
	return hmac.Equal(a[:], b[:])
}

func matchToken(given, what string, keys []key) (proof, error) {
	if given == "" {
		return proof{}, missing(what)
	}
	if i := slices.IndexFunc(keys, func(k key) bool { return k.shared != nil && sameText(given, k.shared) }); i >= 0 {
		return proof{key: keys[i]}, nil
	}
	return proof{}, wrong(what)
}

// token is the secret itself, in a header.
type token struct {
	textKey
	header string
}

func (s token) verify(m Message, keys []key) (proof, error) {
	return matchToken(m.header(s.header), "the "+s.header+" header", keys)
}

func (s token) sign(m *Message, p proof, _ time.Time) error {
	m.Header.Set(s.header, string(p.key.shared))
	return nil
}

// gitLab is a token, or Standard Webhooks for a secret that is a signing token.
type gitLab struct{ token }

func (s gitLab) parseKey(secret string) (key, error) {
	if !strings.HasPrefix(secret, "whsec_") {
		return s.token.parseKey(secret)
	}
	k, err := standard{}.parseKey(secret)
	k.signs = true
	return k, err
}

func (s gitLab) verify(m Message, keys []key) (proof, error) {
	signing := slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !k.signs })
	tokens := slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return k.signs })
	if len(signing) > 0 {
		if p, err := (standard{}).verify(m, signing); err == nil || len(tokens) == 0 {
			return p, err
		}
	}
	return s.token.verify(m, tokens)
}

func (s gitLab) sign(m *Message, p proof, now time.Time) error {
	if p.key.signs {
		return standard{}.sign(m, p, now)
	}
	return s.token.sign(m, p, now)
}

// clientState is the secret itself, in every notification of a Microsoft Graph batch.
type clientState struct{ textKey }

func (clientState) verify(m Message, keys []key) (p proof, err error) {
	const what = "a notification's clientState"
	// Maps, because a struct would match member names in any letter case, and the upstream won't.
	var (
		batch         map[string]json.RawMessage
		notifications []map[string]json.RawMessage
	)
	if json.Unmarshal(m.Body, &batch) != nil || json.Unmarshal(batch["value"], &notifications) != nil {
		return p, malformed("the batch of notifications")
	}
	err = missing(what)
	for _, notification := range notifications {
		var state string
		_ = json.Unmarshal(notification["clientState"], &state) // anything but a string counts as missing
		if p, err = matchToken(state, what, keys); err != nil {
			break
		}
	}
	return p, err
}

func (clientState) sign(m *Message, p proof, _ time.Time) error {
	state, err := json.Marshal(string(p.key.shared))
	m.Body = []byte(strings.ReplaceAll(string(m.Body), `"{secret}"`, string(state)))
	return err
}
