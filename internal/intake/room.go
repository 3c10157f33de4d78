package intake

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// uploadRoom is how many bytes of large bodies a route holds on their way to the store.
	// It grows by as much as max_body is over usualBody.
	uploadRoom, usualBody = 128 << 20, 16 << 20
	// finishers is how many uploads of usualBody can end side by side when half-read ones have filled the room.
	finishers = 3
)

// room is the memory that a route's large bodies share.
//
// An upload takes it piece by piece, but only while all that it may still need is free. So the one that
// took a piece last can always finish, and half-read uploads never wait for each other in a circle.
type room struct {
	mu      sync.Mutex
	used    int64
	waiting []*claim
}

// share is one upload's part of a room.
type share struct {
	room *room
	// most is the size that the upload may come to, and roomSize that of the room.
	most, roomSize int64
	// patience is how much longer it may wait, over all its pieces.
	patience time.Duration
	// held is guarded by room.mu.
	held int64
}

// claim is a share's wait for more.
type claim struct {
	share   *share
	bytes   int64
	granted chan struct{}
}

// newShare takes nothing yet.
func (r *room) newShare(most, maxBody int64, patience time.Duration) *share {
	return &share{room: r, most: most, roomSize: uploadRoom + max(maxBody-usualBody, 0), patience: patience}
}

// grow waits for more room, or returns errNoRoom.
func (s *share) grow(ctx context.Context, bytes int64) error {
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.take(bytes) {
		return nil
	}
	c, began := &claim{s, bytes, make(chan struct{})}, time.Now()
	r.waiting = append(r.waiting, c)
	r.mu.Unlock()
	select {
	case <-c.granted:
	case <-ctx.Done():
	case <-time.After(s.patience):
	}
	r.mu.Lock()
	s.patience -= time.Since(began)
	if i := slices.Index(r.waiting, c); i >= 0 {
		r.waiting = slices.Delete(r.waiting, i, i+1)
		return errNoRoom
	}
	return nil
}

// take needs the room's lock.
func (s *share) take(bytes int64) bool {
	rest := max(s.most-s.held, bytes)
	if s.room.used+rest+(finishers-1)*min(rest, usualBody) > s.roomSize {
		return false
	}
	s.held, s.room.used = s.held+bytes, s.room.used+bytes
	return true
}

// release gives all back, and may be called again.
func (s *share) release() {
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used, s.held = r.used-s.held, 0
	r.waiting = slices.DeleteFunc(r.waiting, func(c *claim) bool {
		taken := c.share.take(c.bytes)
		if taken {
			close(c.granted)
		}
		return taken
	})
}
