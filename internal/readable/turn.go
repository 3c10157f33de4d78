package readable

import (
	"errors"
	"net/http"

	"github.com/hookguard/hookguard/idempotency"
)

const (
	// smallText is the largest body, once decompressed, that is read without a turn.
	smallText = 256 << 10
	// maxDecompressed is the most that max_body can be.
	maxDecompressed = 256 << 20
	// maxTurns is how many larger ones a process reads at once. That takes several times a body's
	// decompressed size, while the limits on workers count only what is stored.
	maxTurns = 2
)

var turns = make(chan struct{}, maxTurns)

// turn is one caller's leave to read large bodies, which it takes with the first of them.
type turn struct{ taken bool }

// unpack returns a body decompressed, or as it is if it can't be.
func (t *turn) unpack(h http.Header, body []byte) []byte {
	encoding := h.Get("Content-Encoding")
	plain, err := idempotency.Decompress(encoding, body, smallText)
	if errors.Is(err, idempotency.ErrTooLarge) {
		t.take()
		plain, err = idempotency.Decompress(encoding, body, maxDecompressed)
	}
	if err != nil {
		plain = body
	}
	if len(plain) > smallText {
		t.take()
	}
	return plain
}

func (t *turn) take() {
	if !t.taken {
		turns <- struct{}{}
		t.taken = true
	}
}

func (t *turn) end() {
	if t.taken {
		<-turns
	}
}
