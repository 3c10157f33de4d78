package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// signature verifies and signs as a Scheme describes.
type signature struct {
	Scheme
	at, timeAt place
	// fields are the places in the template, and places all that are read.
	fields, places []place
	template       template
	algorithm      algorithm
	encoding       encoding
	clock          timeFormat
	decodeSecret   func(string) ([]byte, error)
}

func (s *signature) traits() traits {
	_, shared := s.algorithm.(mac)
	timed := s.Time != ""
	return traits{
		signatureAt: s.at, timeAt: s.timeAt, fields: s.fields, signsURL: s.template.has(fieldURL),
		renews: shared && timed && !s.timeAt.inBody() && !s.at.inBody(),
	}
}

func (s *signature) parseKey(secret string) (key, error) {
	decoded, err := s.decodeSecret(strings.TrimPrefix(secret, s.SecretPrefix))
	if err != nil {
		decoded = nil
	}
	k, ok := s.algorithm.key(secret, decoded)
	switch {
	case ok:
		return k, nil
	case s.keyForm != "":
		return k, errors.New(s.keyForm)
	case s.SecretPrefix != "":
		return k, fmt.Errorf("a secret is %s and %s", s.SecretPrefix, s.SecretEncoding)
	}
	return k, fmt.Errorf("it is not valid %s, as secret_encoding says it is", s.SecretEncoding)
}

// entries returns what follows the prefix in each entry of a list that has it, up to maxSignatures.
func (s *signature) entries(list, prefix string) (found []string) {
	for more := true; more && len(found) < maxSignatures; {
		entry := list
		if more = s.Separator != ""; more {
			entry, list, more = strings.Cut(list, s.Separator)
		}
		if value, ok := strings.CutPrefix(strings.TrimSpace(entry), prefix); ok {
			found = append(found, value)
		}
	}
	return found
}

// stamp returns the signed time, as text and parsed.
func (s *signature) stamp(values map[place]string) (string, *time.Time, error) {
	if s.Time == "" {
		return "", nil, nil
	}
	text, what := values[s.timeAt], s.timeAt.what()
	if s.TimePrefix != "" {
		text, what = strings.Join(s.entries(text, s.TimePrefix), ","), "the timestamp in "+what
	}
	at, err := s.clock.parse(text)
	switch {
	case text == "":
		return "", nil, missing(what)
	case err != nil:
		return "", nil, malformed(what)
	}
	return text, &at, nil
}

// view returns the message as it is signed, its values, and the URLs that it may be signed for.
func (s *signature) view(m Message) (Message, map[place]string, []string) {
	if s.tidy != nil {
		m = s.tidy(m)
	}
	if !s.template.has(fieldURL) {
		return m, m.read(s.places...), []string{""}
	}
	return m, m.read(s.places...), m.urls()
}

func (s *signature) verify(m Message, keys []key) (proof, error) {
	m, values, urls := s.view(m)
	if values[s.at] == "" {
		return proof{}, missing(s.at.what())
	}
	signatures := s.encoding.decodeAll(s.entries(values[s.at], s.Prefix), s.algorithm.size())
	if len(signatures) == 0 {
		return proof{}, s.malformed()
	}
	stamp, at, err := s.stamp(values)
	if err != nil {
		return proof{}, err
	}
	for _, field := range s.fields {
		if values[field] == "" {
			return proof{}, missing(field.what())
		}
		if !s.template.has(fieldBody) && !m.isReadAs(field) {
			return proof{}, &Error{Malformed, field.what() + " is signed, so the body must be uncompressed, and have a Content-Type that says " + field.source}
		}
	}
	for _, url := range urls {
		text := s.template.fill(m, values, stamp, url)
		for _, k := range keys {
			if s.algorithm.matches(k, text, signatures) {
				return proof{key: k, at: at, origin: strings.TrimSuffix(url, m.URI)}, nil
			}
		}
	}
	if s.template.has(fieldURL) {
		return proof{}, wrongOrElsewhere(s.at.what())
	}
	return proof{}, wrong(s.at.what())
}

func (s *signature) malformed() error {
	if s.algorithm.size() == 0 {
		return malformed(s.at.what())
	}
	length := len(s.encoding.encode(make([]byte, s.algorithm.size())))
	return &Error{Malformed, fmt.Sprintf("%s is malformed: expected %s<signature of %d characters>", s.at.what(), s.Prefix, length)}
}

func (s *signature) sign(m *Message, p proof, now time.Time) error {
	stamp, lead := s.clock.format(now), ""
	if s.timeAt.is(s.at) {
		lead = s.TimePrefix + stamp + s.Separator
	} else if !s.timeAt.inBody() || m.read(s.timeAt)[s.timeAt] != s.TimePrefix+stamp { // a write would reformat the body
		if err := m.write(s.timeAt, s.TimePrefix+stamp); err != nil {
			return err
		}
	}
	m.origin = cmp.Or(p.origin, m.origin)
	signed, values, urls := s.view(*m)
	raw, err := s.algorithm.sign(p.key, s.template.fill(signed, values, stamp, urls[0]))
	if err != nil {
		return err
	}
	return m.write(s.at, lead+s.Prefix+s.encoding.encode(raw))
}
