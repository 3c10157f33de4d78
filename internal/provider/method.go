package provider

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// method is one way in which a sender proves a request: a signature, a token, or something of its own.
type method interface {
	traits() traits
	parseKey(secret string) (key, error)
	verify(m Message, keys []key) (proof, error)
	// sign sets m's headers, and its URI or body where the signature lives there.
	sign(m *Message, p proof, now time.Time) error
}

// traits are what follows from a method for the rest of a route.
type traits struct {
	signatureAt, tokenAt, timeAt place
	// fields are the other places that are signed by name.
	fields   []place
	signsURL bool
	// urlOptional means that some of its signatures leave the URL out.
	urlOptional bool
	// renews means hookguard can sign for another time, without touching the body.
	renews bool
}

// proof is what a valid signature tells.
type proof struct {
	key key
	// at is the signed time, if there is one.
	at *time.Time
	// origin is the scheme and host of the signed URL, or "".
	origin string
}

// textKey is for the methods whose key is the secret's own bytes.
type textKey struct{}

//nolint:unparam // other methods can fail
func (textKey) parseKey(secret string) (key, error) { return key{shared: []byte(secret)}, nil }

// reserved is a method that takes the secrets with a prefix away from a preset's other methods, and takes no others.
type reserved struct {
	method
	prefix string
}

// keyed is a method with the keys that suit it.
type keyed struct {
	method
	keys []key
}

// keyring has the methods of a preset. A request passes if it passes one.
type keyring []keyed

// add gives a secret to each method that can use it.
func (r keyring) add(secret string, position int) (err error) {
	reservation := func(k keyed) string {
		only, _ := k.method.(reserved)
		return only.prefix
	}
	var prefix string
	for _, k := range r {
		if reservation(k) != "" && strings.HasPrefix(secret, reservation(k)) {
			prefix = reservation(k)
		}
	}
	taken := false
	for i := range r {
		if reservation(r[i]) != prefix {
			continue
		}
		var k key
		if k, err = r[i].parseKey(secret); err == nil {
			k.position = position
			r[i].keys, taken = append(r[i].keys, k), true
		}
	}
	if taken {
		return nil
	}
	return err
}

// verify returns the method that passes the message. If none does, it returns the one that came nearest, with its error.
func (r keyring) verify(m Message) (nearest keyed, _ proof, failure error) {
	progress := func(err error) int { return slices.Index([]Reason{Missing, Malformed, Wrong}, reasonFor(err)) }
	for _, k := range r {
		p, err := k.verify(m, k.keys)
		if err == nil {
			return k, p, nil
		}
		if failure == nil || progress(err) > progress(failure) {
			nearest, failure = k, err
		}
	}
	return nearest, proof{}, failure
}

func reasonFor(err error) Reason {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return ""
}
