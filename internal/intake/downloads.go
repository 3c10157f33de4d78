package intake

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/hookguard/hookguard/internal/upstream"
)

const (
	// smallAnswer is the largest reply that is written without counting it.
	smallAnswer = 256 << 10
	// downloadRoom is how many bytes of answers wait for a route's senders: the largest reply for each attempt of the default concurrency.
	downloadRoom = 512 << 20
)

// unreadAnswer is what a sender has yet to take.
type unreadAnswer interface {
	Unread() int
	Abandon()
}

// downloads bounds the memory that senders hold by not reading their answers. The zero value is ready.
type downloads struct {
	mu sync.Mutex
	// open begins with the one whose sender has gone longest without taking a piece.
	open []unreadAnswer
}

// relay sends each piece as it comes.
func (d *downloads) relay(w http.ResponseWriter, stream *upstream.Stream) {
	d.add(stream)
	defer d.remove(stream)
	for out := http.NewResponseController(w); ; d.advance(stream) {
		_ = out.Flush() // the next write fails too
		piece, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			panic(http.ErrAbortHandler) // or the sender would take what it has for the whole
		}
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

// add makes room at the cost of the slowest senders. Refusing the newest instead would let them keep all others from their answers.
func (d *downloads) add(answer unreadAnswer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	total := answer.Unread()
	for _, other := range slices.Backward(d.open) {
		// A stream that has next to nothing unread is waiting for its upstream.
		if unread := other.Unread(); unread > smallAnswer {
			if total += unread; total > downloadRoom {
				other.Abandon()
			}
		}
	}
	d.open = append(d.open, answer)
}

func (d *downloads) advance(answer unreadAnswer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(d.open, answer)
	d.open = append(slices.Delete(d.open, i, i+1), answer)
}

func (d *downloads) remove(answer unreadAnswer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(d.open, answer)
	d.open = slices.Delete(d.open, i, i+1)
}
