package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/internal/provider"
)

// Provider is a preset for one sender: its key, signature, handshake and statuses.
type Provider struct {
	// The preset, such as "stripe". Required.
	Name string `json:"name"`
	// A request passes if any of these signed it. They may be placeholders.
	Secrets []string `json:"secrets,omitempty"`
	// Accept requests without verifying them.
	Unsigned bool `json:"unsigned,omitempty"`
	// How far a signed time may be from now. Default: the preset's.
	Tolerance caddy.Duration `json:"tolerance,omitempty"`
	// For meta: the token of its handshake. Default: the upstream answers that.
	VerifyToken string `json:"verify_token,omitempty"`
	// For twilio and hubspot: the scheme and host that they call. Default: the request's Host.
	PublicURL string `json:"public_url,omitempty"`
	// For hmac: the signature's header. Required.
	Header string `json:"header,omitempty"`
	// For hmac: "sha1", "sha256" (the default), "sha384" or "sha512".
	Algorithm string `json:"algorithm,omitempty"`
	// For hmac: "hex" (the default), "base64" or "base64url".
	Encoding string `json:"encoding,omitempty"`
	// For hmac: what comes before the signature, such as "sha256=".
	Prefix string `json:"prefix,omitempty"`
}

func (c *Provider) options() provider.Options {
	return provider.Options{
		Name: c.Name, Secrets: slices.Clone(c.Secrets), Unsigned: c.Unsigned, Tolerance: time.Duration(c.Tolerance),
		VerifyToken: c.VerifyToken, PublicURL: c.PublicURL,
		Header: c.Header, Algorithm: c.Algorithm, Encoding: c.Encoding, Prefix: c.Prefix,
	}
}

func (c *Provider) build() (*provider.Provider, error) {
	o := c.options()
	errs := []error{checkDuration("tolerance", c.Tolerance)}
	fill := func(option string, value *string) {
		var err error
		*value, err = resolve(option, *value)
		errs = append(errs, err)
	}
	for i := range o.Secrets {
		fill("provider "+c.Name, &o.Secrets[i])
	}
	if o.VerifyToken != "" {
		fill("verify_token", &o.VerifyToken)
	}
	if o.PublicURL != "" {
		fill("public_url", &o.PublicURL)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	p, err := provider.New(o)
	return p, placed(cmp.Or(c.Secrets...), err)
}

func (h *Handler) parseProvider(p parser) error {
	c := new(Provider)
	h.Provider = c
	if err := p.then(value(p, &c.Name, "a name, such as stripe", asText), p.texts(&c.Secrets))(); err != nil {
		return err
	}
	line := p.Token()
	err := p.block(map[string]option{
		"unsigned":     flag(&c.Unsigned),
		"tolerance":    p.duration(&c.Tolerance),
		"verify_token": p.text(&c.VerifyToken),
		"public_url":   p.text(&c.PublicURL),
		"header":       p.text(&c.Header),
		"algorithm":    p.text(&c.Algorithm),
		"encoding":     p.text(&c.Encoding),
		"prefix":       p.text(&c.Prefix),
	})
	if err != nil {
		return err
	}
	if err = c.options().Check(); err == nil && !slices.ContainsFunc(append([]string{c.VerifyToken, c.PublicURL}, c.Secrets...), hasPlaceholder) {
		_, err = c.build()
	}
	if err != nil {
		return fmt.Errorf("%w, at %s:%d", err, line.File, line.Line)
	}
	return nil
}

func (h *Handler) allowed() ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, entry := range h.Allow {
		ranges := []string{entry}
		if entry == "private_ranges" {
			ranges = caddyhttp.PrivateRangesCIDR()
		}
		for _, text := range ranges {
			prefix, err := caddyhttp.CIDRExpressionToPrefix(text)
			if err != nil {
				return nil, fmt.Errorf("allow: %q is not an address, nor a range such as 192.0.2.0/24", text)
			}
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, nil
}
