package provider

import (
	"crypto"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"slices"
)

// algorithm makes and checks signatures of a text, which comes in pieces.
type algorithm interface {
	// key takes a secret as it is written, and decoded. That is nil if it doesn't decode.
	key(secret string, decoded []byte) (key, bool)
	// size is that of a signature in bytes, or 0 if it varies.
	size() int
	matches(k key, text, signatures [][]byte) bool
	sign(k key, text [][]byte) ([]byte, error)
}

var algorithms = map[string]algorithm{
	"sha1": mac(sha1.New), "sha256": mac(sha256.New), "sha384": mac(sha512.New384), "sha512": mac(sha512.New),
	"ed25519": edwards{}, "ecdsa": curve{}, "rsa": pkcs1{},
}

// key is a parsed secret. It prints as nothing.
type key struct {
	shared  []byte
	public  crypto.PublicKey
	private crypto.Signer
	// position is the secret's on the provider line, from 1.
	position int
}

func (key) String() string { return "[key]" }

// mac is an HMAC with this hash.
type mac func() hash.Hash

func (mac) key(_ string, decoded []byte) (key, bool) { return key{shared: decoded}, len(decoded) > 0 }

func (a mac) size() int { return a().Size() }

func (a mac) sum(k key, text ...[]byte) []byte { return digest(hmac.New(a, k.shared), text) }

func (a mac) matches(k key, text, signatures [][]byte) bool {
	return containsSignature(signatures, a.sum(k, text...))
}

func (a mac) sign(k key, text [][]byte) ([]byte, error) { return a.sum(k, text...), nil }

func digest(h hash.Hash, text [][]byte) []byte {
	for _, piece := range text {
		h.Write(piece)
	}
	return h.Sum(nil)
}

func containsSignature(signatures [][]byte, want []byte) bool {
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(signature, want) })
}
