package provider

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"
)

// standard is Standard Webhooks, under its own header names or Svix's.
type standard struct{}

func (standard) parseKey(secret string) (key, error) {
	kind, text, prefixed := strings.Cut(secret, "_")
	if !prefixed {
		kind, text = "whsec", secret
	}
	raw, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	switch {
	case err != nil || len(raw) == 0:
	case kind == "whsec":
		return key{shared: raw}, nil
	case kind == "whpk" && len(raw) == ed25519.PublicKeySize:
		return key{public: ed25519.PublicKey(raw)}, nil
	}
	return key{}, errors.New("a secret is whsec_ and base64, or a public key, whpk_ and base64")
}

// family returns the prefix of the header names that carry the id.
func (standard) family(m Message) string {
	if m.header("Webhook-Id") == "" && m.header("Svix-Id") != "" {
		return "Svix"
	}
	return "Webhook"
}

func (standard) symmetric(family string) mac {
	return mac{
		header: family + "-Signature", prefix: "v1,", separator: " ", encoding: base64Std,
		idHeader: family + "-Id", timeHeader: family + "-Timestamp", before: "{id}.{time}.",
	}
}

func (s standard) verify(m Message, keys []key) (proof, error) {
	v1 := s.symmetric(s.family(m))
	id := m.header(v1.idHeader)
	if id == "" {
		return proof{}, missing("the Webhook-Id header")
	}
	p, err := v1.verify(m, keys)
	signatures := base64Std.decodeAll(v1.entries(m, "v1a,"), ed25519.SignatureSize)
	if err == nil || len(signatures) == 0 {
		return p, err
	}
	stamp, at, err := v1.stamp(m)
	if err != nil {
		return proof{}, err
	}
	for _, k := range keys {
		if public, ok := k.public.(ed25519.PublicKey); ok {
			content := append([]byte(id+"."+stamp+"."), m.Body...)
			if slices.ContainsFunc(signatures, func(signature []byte) bool { return ed25519.Verify(public, content, signature) }) {
				return proof{key: k, at: at}, nil
			}
		}
	}
	return proof{}, wrong("the " + v1.header + " header")
}

var errPublicKey = errors.New("a public key can't sign")

func (s standard) sign(m *Message, p proof, now time.Time) error {
	if p.key.shared == nil {
		return errPublicKey
	}
	signed := m.header(s.family(*m) + "-Id")
	for _, family := range []string{"Webhook", "Svix"} {
		// Only the id that was verified, or this would sign one that somebody added.
		if m.header(family+"-Id") == signed {
			if err := s.symmetric(family).sign(m, p, now); err != nil {
				return err
			}
		}
	}
	return nil
}
