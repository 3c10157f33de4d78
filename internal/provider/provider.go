// Package provider knows how each webhook sender signs, names and retries its events.
package provider

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Provider is a preset with its secrets.
type Provider struct {
	Preset
	Name     string
	unsigned bool
	// ring has the methods that have keys.
	ring keyring
	// identity, if set, must pass a request as well.
	identity    *googleIdentity
	verifyToken []key
	origin      string
	secrets     []string
}

// New returns a provider. Its errors quote no secret.
func New(o Options) (*Provider, error) {
	preset, err := o.preset()
	if err != nil {
		return nil, err
	}
	p := &Provider{
		Preset: preset, Name: cmp.Or(aliases[o.Name], o.Name), unsigned: o.Unsigned || o.Name == IdempotencyKey,
		origin: strings.TrimRight(o.PublicURL, "/"),
	}
	if u, err := url.Parse(p.origin); p.origin != "" && (err != nil || u.Host == "" || !strings.HasPrefix(u.Scheme, "http")) {
		return nil, errors.New("public_url must be like https://hooks.example.com")
	}
	if p.identity, err = o.identity(); err != nil {
		return nil, err
	}
	if o.VerifyToken != "" {
		p.verifyToken = []key{{shared: []byte(o.VerifyToken)}}
	}
	p.secrets = o.Secrets
	if len(o.Secrets) == 0 && !o.Unsigned && p.defaultKey != "" {
		o.Secrets = []string{p.defaultKey}
	}
	for _, m := range p.methods {
		p.ring = append(p.ring, keyed{method: m})
	}
	for i, secret := range o.Secrets {
		if secret == "" {
			return nil, fmt.Errorf("provider %s: secret %d is empty", o.Name, i+1)
		}
		if err := p.ring.add(secret, i+1); err != nil {
			return nil, fmt.Errorf("provider %s: secret %d: %w", o.Name, i+1, err)
		}
	}
	p.ring = slices.DeleteFunc(p.ring, func(k keyed) bool { return len(k.keys) == 0 })
	return p, nil
}

// Signs reports whether requests are verified.
func (p *Provider) Signs() bool { return !p.unsigned }

// AwaitsSecret reports whether the secret has yet to come in a handshake.
func (p *Provider) AwaitsSecret() bool { return p.Signs() && len(p.ring) == 0 && p.identity == nil }

// OpenHandshake answers a handshake that has no signature and needs no body.
// It returns nil for any other request.
func (p *Provider) OpenHandshake(m Message) (*Handshake, error) { return p.greet(beforeBody, m, key{}) }

// SecretTags returns a short name for each configured secret, which stays when the others change.
func (p *Provider) SecretTags(salt string) (tags []string) {
	for _, secret := range p.secrets {
		tags = append(tags, hex.EncodeToString(mac(sha256.New).sum(key{shared: []byte(secret)}, []byte("tag of "+salt))[:3])+" "+salt)
	}
	return tags
}

// Verify checks a request's signature, and returns an *Error if that fails, or a *NotReadyError if it can't tell.
// If the request is a handshake, it returns the answer. secret is the position of the first that matched, from 1, or else 0.
func (p *Provider) Verify(m Message, now time.Time) (_ *Handshake, secret int, _ error) {
	if handshake, err := p.greet(beforeSignature, m, key{}); handshake != nil || err != nil {
		return handshake, 0, err
	}
	m.origin = p.origin
	signed, err := p.prove(m, now)
	if err != nil {
		return nil, 0, err
	}
	handshake, err := p.greet(afterSignature, m, signed.key)
	return handshake, signed.key.position, err
}

func (p *Provider) prove(m Message, now time.Time) (proof, error) {
	if p.AwaitsSecret() {
		return proof{}, &NotReadyError{Detail: "this route has no secret yet: its admin must read the one from the handshake with `caddy hookguard secret`, and add it to the provider line"}
	}
	_, signed, err := p.ring.verify(m)
	if err == nil && p.identity != nil {
		err = p.identity.verify(m, now)
	}
	if err == nil && signed.at != nil && p.tolerance > 0 {
		if year := signed.at.Year(); year < 2000 || year > 3000 {
			return signed, &Error{Stale, fmt.Sprintf("the signature is stale: its time reads as the year %d, so it may be in another unit (see time_format)", year)}
		}
		if off := now.Sub(*signed.at).Abs(); off > p.tolerance {
			return signed, &Error{Stale, fmt.Sprintf("the signature is stale: its time is %s from this server's, and the tolerance is %s", off.Round(time.Second), p.tolerance)}
		}
	}
	return signed, err
}

// LacksSignature reports whether a request shows no signature before its body is read, as a scanner's doesn't.
func (p *Provider) LacksSignature(m Message) bool {
	inBody := p.hasMethod(func(t traits) bool { return t.signatureAt.inBody() || t.tokenAt.inBody() })
	_, _, err := p.ring.verify(m)
	return !inBody && reasonFor(err) == Missing
}

// SignAmended signs a message that a person has changed, as its first form was signed. It leaves
// the message alone if that can't be done: with a public key, or where the signature is in the body.
func (p *Provider) SignAmended(m *Message, first Message, now time.Time) {
	m.origin, first.origin = p.origin, p.origin
	by, signed, err := p.ring.verify(first)
	if by.method == nil || by.traits().tokenAt != (place{}) {
		return
	}
	if err != nil {
		signed.key = by.keys[0] // the one that signed it has been retired
	}
	if by.traits().timeAt.inBody() && signed.at != nil {
		now = *signed.at
	}
	next := *m
	next.Header, next.Body = m.Header.Clone(), bytes.Clone(m.Body)
	if by.sign(&next, signed, now) != nil {
		return
	}
	next.Body = m.Body
	if _, err := by.verify(next, []key{signed.key}); err == nil {
		maps.Copy(m.Header, next.Header)
		m.URI = next.URI
	}
}

// Resign moves the time in a verified message's header or query to now, and signs
// that: with the secret that signed it, or with the first if that one has been retired.
func (p *Provider) Resign(m *Message, now time.Time) {
	if !p.hasMethod(func(t traits) bool { return t.renews }) {
		return
	}
	m.origin = p.origin
	by, signed, err := p.ring.verify(*m)
	if reasonFor(err) == Wrong {
		signed = proof{key: by.keys[0], at: &now}
	}
	if signed.at != nil && by.traits().renews {
		_ = by.sign(m, signed, now) // an HMAC in a header or query can always be made
	}
}

// KeyHeader returns the header to read a key from, in which the id has one
// name, so that a copy can't pass as new under the other.
func (p *Provider) KeyHeader(h http.Header) http.Header {
	if !underSvixNames(Message{Header: h}) || !p.hasMethod(func(t traits) bool { return t.signatureAt == standardHMAC.at }) || p.Name == HMAC {
		return h
	}
	h = h.Clone()
	h["Webhook-Id"] = h["Svix-Id"]
	return h
}

// SignatureHeader returns the header of the sender's signature, or "".
func (p *Provider) SignatureHeader() string {
	for _, m := range p.methods {
		if at := m.traits().signatureAt; at.source == inHeader {
			return at.field()
		}
	}
	return ""
}

// SecretFields names the headers and query parameters that people must not see.
func (p *Provider) SecretFields() (names []string) {
	if name := p.SignatureHeader(); name != "" {
		names = append(names, name)
	}
	for _, m := range p.methods {
		if t := m.traits(); t.tokenAt != (place{}) && !t.tokenAt.inBody() {
			names = append(names, t.tokenAt.field())
		} else if t.signatureAt.source == inQuery {
			names = append(names, t.signatureAt.field())
		}
	}
	return names
}
