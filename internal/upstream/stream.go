package upstream

import (
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// maxUnread is how far a reply may run ahead of its reader before the upstream has to wait.
	maxUnread = 16 << 20
	// A reader that then takes no piece for readerPatience is cut off, so that it can't hold an attempt.
	maxPiece       = 256 << 10
	readerPatience = 10 * time.Second
)

// The errors of a stream that ends before its reply.
var (
	ErrBroken = errors.New("the upstream's answer broke off")
	errUnread = errors.New("the answer was not read in time")
)

// Stream carries a reply's body to one reader while it still arrives.
type Stream struct {
	mu      sync.Mutex
	changed sync.Cond
	// unread is in pieces, so that each one's memory is free once it has been read. size is their sum.
	unread [][]byte
	size   int
	// end is what the reader gets after unread.
	end error
}

// NewStream returns an empty stream.
func NewStream() *Stream {
	s := new(Stream)
	s.changed.L = &s.mu
	return s
}

// StreamOf returns a stream that has a copy of a whole body, which Abandon can take away from its reader.
func StreamOf(body []byte) *Stream {
	s := NewStream()
	s.write(body)
	s.Close(false)
	return s
}

func (s *Stream) write(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.size >= maxUnread && s.end == nil {
		stall := time.AfterFunc(readerPatience, s.Abandon)
		s.changed.Wait()
		stall.Stop()
	}
	if s.end != nil {
		return
	}
	for len(p) > 0 {
		last := len(s.unread) - 1
		if last < 0 || len(s.unread[last]) == cap(s.unread[last]) {
			// Pieces grow with the backlog, so that a reader that keeps up costs no spare room.
			s.unread, last = append(s.unread, make([]byte, 0, min(max(len(p), s.size), maxPiece))), last+1
		}
		n := min(len(p), cap(s.unread[last])-len(s.unread[last]))
		s.unread[last], s.size, p = append(s.unread[last], p[:n]...), s.size+n, p[n:]
	}
	s.changed.Broadcast()
}

// Unread returns how many bytes wait for the reader.
func (s *Stream) Unread() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Next waits for the next piece. After the last one it returns io.EOF, or why the reply is not whole.
func (s *Stream) Next() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unread) == 0 && s.end == nil {
		s.changed.Wait()
	}
	if len(s.unread) == 0 {
		return nil, s.end
	}
	piece := s.unread[0]
	s.unread[0], s.unread, s.size = nil, s.unread[1:], s.size-len(piece)
	s.changed.Broadcast()
	return piece, nil
}

// Close ends the stream after what has been written. Only the first call counts, and a nil stream takes none.
func (s *Stream) Close(broken bool) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end != nil {
		return
	}
	if s.end = io.EOF; broken {
		s.end = ErrBroken
	}
	s.changed.Broadcast()
}

// Abandon drops what is unread, and all that follows. The upstream is not cut off.
func (s *Stream) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread, s.size, s.end = nil, 0, errUnread
	s.changed.Broadcast()
}
