// Package provider knows how each webhook sender signs, names and retries its events.
package provider

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Options choose a preset and complete it.
type Options struct {
	Name    string
	Secrets []string
	// Unsigned lets requests through unverified.
	Unsigned  bool
	Tolerance time.Duration
	// VerifyToken is for Meta's handshake.
	VerifyToken string
	// PublicURL is the scheme and host that a sender signs, with any path prefix that a proxy strips.
	PublicURL string
	// These describe the signature of the preset HMAC.
	Header, Algorithm, Encoding, Prefix string
}

// Provider is a preset with its secrets.
type Provider struct {
	Preset
	Name        string
	keys        []key
	verifyToken []key
	origin      string
}

const maxSecrets = 8

// Check finds what is wrong with options, but for their secrets' form.
func (o Options) Check() error {
	_, err := o.preset()
	return err
}

func (o Options) preset() (Preset, error) {
	p, known := presets[cmp.Or(aliases[o.Name], o.Name)]
	_, isTwilio := p.scheme.(twilio)
	_, isHubSpot := p.scheme.(hubSpot)
	switch signs := o.Name != IdempotencyKey; {
	case !known:
		return p, fmt.Errorf("there is no provider %q: use one of %s", o.Name, strings.Join(Names(), ", "))
	case !signs && (len(o.Secrets) > 0 || o.Unsigned):
		return p, errors.New("provider idempotency-key has no signature: leave out secrets and unsigned")
	case o.Unsigned && len(o.Secrets) > 0:
		return p, errors.New("a provider can't have both a secret and unsigned: keep one")
	case signs && !o.Unsigned && len(o.Secrets) == 0 && p.defaultKey == "":
		return p, fmt.Errorf("provider %s needs its secret: write provider %[1]s {env.SECRET}, or put unsigned in its block", o.Name)
	case len(o.Secrets) > maxSecrets:
		return p, fmt.Errorf("a provider takes at most %d secrets", maxSecrets)
	case o.Tolerance != 0 && (p.tolerance == 0 || o.Unsigned):
		return p, fmt.Errorf("provider %s checks no time: leave out tolerance", o.Name)
	case o.VerifyToken != "" && o.Name != "meta":
		return p, errors.New("only provider meta takes a verify_token")
	case o.PublicURL != "" && !isTwilio && !isHubSpot:
		return p, fmt.Errorf("provider %s doesn't sign the URL: leave out public_url", o.Name)
	case o.Name != HMAC && o.Header+o.Algorithm+o.Encoding+o.Prefix != "":
		return p, errors.New("only provider hmac takes header, algorithm, encoding and prefix")
	case o.Name == HMAC && !o.Unsigned:
		var err error
		p.scheme, err = o.customHMAC()
		return p, err
	}
	p.tolerance = cmp.Or(o.Tolerance, p.tolerance)
	return p, nil
}

var (
	algorithms = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}
	encodings  = map[string]encoding{"hex": hexadecimal, "base64": base64Std, "base64url": base64URL}
)

func (o Options) customHMAC() (mac, error) {
	s := mac{header: o.Header, prefix: o.Prefix, hash: algorithms[cmp.Or(o.Algorithm, "sha256")], encoding: encodings[cmp.Or(o.Encoding, "hex")]}
	switch {
	case !httpguts.ValidHeaderFieldName(o.Header):
		return s, errors.New("provider hmac needs the name of the signature's header: add header <name>")
	case s.hash == nil:
		return s, fmt.Errorf("algorithm is %q, and must be sha1, sha256, sha384 or sha512", o.Algorithm)
	case s.encoding.encode == nil:
		return s, fmt.Errorf("encoding is %q, and must be hex, base64 or base64url", o.Encoding)
	}
	return s, nil
}

// New returns a provider. Its errors quote no secret.
func New(o Options) (*Provider, error) {
	preset, err := o.preset()
	if err != nil {
		return nil, err
	}
	p := &Provider{Preset: preset, Name: cmp.Or(aliases[o.Name], o.Name), origin: strings.TrimRight(o.PublicURL, "/")}
	if u, err := url.Parse(p.origin); p.origin != "" && (err != nil || u.Host == "" || !strings.HasPrefix(u.Scheme, "http")) {
		return nil, errors.New("public_url must be like https://hooks.example.com")
	}
	if o.VerifyToken != "" {
		p.verifyToken = []key{{shared: []byte(o.VerifyToken)}}
	}
	if len(o.Secrets) == 0 && !o.Unsigned && p.defaultKey != "" {
		o.Secrets = []string{p.defaultKey}
	}
	for i, secret := range o.Secrets {
		if secret == "" {
			return nil, fmt.Errorf("provider %s: secret %d is empty", o.Name, i+1)
		}
		k, err := p.scheme.parseKey(secret)
		if err != nil {
			return nil, fmt.Errorf("provider %s: secret %d: %w", o.Name, i+1, err)
		}
		p.keys = append(p.keys, k)
	}
	return p, nil
}

// Signs reports whether requests are verified.
func (p *Provider) Signs() bool { return len(p.keys) > 0 }

// OpenHandshake answers a handshake that has no signature and needs no body.
// It returns nil for any other request.
func (p *Provider) OpenHandshake(m Message) (*Handshake, error) {
	if p.handshake.answer == nil || p.handshake.signed {
		return nil, nil
	}
	return p.handshake.answer(p, m, key{})
}

// Verify checks a request's signature, and returns an *Error if that fails.
// If the request is a handshake, it returns the answer.
func (p *Provider) Verify(m Message, now time.Time) (*Handshake, error) {
	var signed proof
	m.origin = p.origin
	if p.Signs() {
		var err error
		if signed, err = p.scheme.verify(m, p.keys); err != nil {
			return nil, err
		}
	}
	if off := now.Sub(signed.at).Abs(); !signed.at.IsZero() && off > p.tolerance {
		return nil, &Error{Stale, fmt.Sprintf("the signature is stale: its time is %s from this server's, and the tolerance is %s", off.Round(time.Second), p.tolerance)}
	}
	if !p.handshake.signed {
		return nil, nil
	}
	return p.handshake.answer(p, m, signed.key)
}

// Resign moves the time in a verified message's headers to now, and signs
// that: with the secret that signed it, or with the first if that one has been retired.
func (p *Provider) Resign(m Message, now time.Time) {
	if timed, _ := p.scheme.(mac); !p.Signs() || p.tolerance == 0 || timed.timeField != "" {
		return
	}
	m.origin = p.origin
	signed, err := p.scheme.verify(m, p.keys)
	if failure, ok := errors.AsType[*Error](err); ok && failure.Reason == Wrong {
		signed = proof{key: p.keys[0], at: now}
	}
	if !signed.at.IsZero() {
		_ = p.scheme.sign(&m, signed, now) // a public key leaves the message as it came
	}
}

// KeyHeader returns the header to read a key from, in which the id has one
// name, so that a copy can't pass as new under the other.
func (p *Provider) KeyHeader(h http.Header) http.Header {
	if _, renames := p.scheme.(standard); !renames && p.Name != "gitlab" || (standard{}).family(Message{Header: h}) != "Svix" {
		return h
	}
	h = h.Clone()
	h["Webhook-Id"] = h["Svix-Id"]
	return h
}

// SignatureHeader returns the header of a custom signature, or "".
func (p *Provider) SignatureHeader() string {
	s, _ := p.scheme.(mac)
	return http.CanonicalHeaderKey(s.header)
}

// Sample returns a request to the URL that is signed with the first secret. A
// nil body gives an event of the sender's own shape. The same id gives a retry.
func (p *Provider) Sample(target *url.URL, id string, body []byte, now time.Time) (*http.Request, error) {
	m := Message{
		Method: http.MethodPost, Host: target.Host, URI: target.RequestURI(), Header: http.Header{}, Body: body,
		origin: cmp.Or(p.origin, target.Scheme+"://"+target.Host),
	}
	if body == nil {
		m.Body = []byte(strings.NewReplacer("{id}", id, "{millis}", strconv.FormatInt(now.UnixMilli(), 10)).Replace(p.sample.body))
	}
	m.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if json.Valid(m.Body) {
		m.Header.Set("Content-Type", "application/json")
	}
	for _, name := range p.sample.idHeaders {
		m.Header.Set(name, id)
	}
	if p.Signs() {
		if err := p.scheme.sign(&m, proof{key: p.keys[0]}, now); err != nil {
			return nil, fmt.Errorf("%w: make a key pair, and give the route its public half and this command its private half", err)
		}
	}
	r, err := http.NewRequest(m.Method, target.Scheme+"://"+target.Host+m.URI, bytes.NewReader(m.Body))
	if err == nil {
		r.Header = m.Header
	}
	return r, err
}
