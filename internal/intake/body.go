package intake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBody is how much of a body is read without asking for room, and the size of each further piece.
	smallBody = 64 << 10
	// A body that declares up to maxAhead gets its room before it has come, which saves a copy. Such bodies
	// that are still on their way share aheadRoom, so that slow ones can't fill the room with what they haven't sent.
	maxAhead, aheadRoom = 2 << 20, uploadRoom / 2
	// patience is how long an upload waits for room, and how long each uploadStep of it may take.
	patience   = 10 * time.Second
	uploadStep = 256 << 10
	// maxDecoding is how many large or compressed bodies a route reads keys from at once. That takes copies of them.
	maxDecoding = 2
)

var (
	errNoRoom  = errors.New("too many large bodies are being received at once")
	errStalled = errors.New("stalled")
)

// uploads bounds the memory that one route's senders can take.
type uploads struct {
	room            *room
	ahead, decoding *semaphore.Weighted
}

func newUploads() uploads {
	return uploads{room: new(room), ahead: semaphore.NewWeighted(aheadRoom), decoding: semaphore.NewWeighted(maxDecoding)}
}

// read returns a whole body of at most limit bytes. The caller releases its room, also after an error.
func (u uploads) read(w http.ResponseWriter, r *http.Request, limit int64) (_ []byte, release func(), _ error) {
	if r.ContentLength > limit {
		return nil, func() {}, unreadable(&http.MaxBytesError{Limit: limit})
	}
	var head bytes.Buffer
	head.Grow(int(min(max(r.ContentLength, 0), smallBody)) + bytes.MinRead)
	source := http.MaxBytesReader(w, r.Body, limit)
	if _, err := io.CopyN(&head, source, smallBody+1); err != nil {
		return head.Bytes(), func() {}, unreadable(err)
	}

	most, wait := limit, patience
	if r.ContentLength > smallBody {
		most = r.ContentLength
	}
	if r.ProtoMajor > 1 {
		wait = 0 // its unread bytes would fill the connection's window, and stall the uploads that hold the room
	}
	size, share := int64(head.Len()), u.room.newShare(most, limit, wait)
	if r.ContentLength > size && r.ContentLength <= maxAhead && u.ahead.TryAcquire(r.ContentLength) {
		defer u.ahead.Release(r.ContentLength)
		size = r.ContentLength
	}
	body, err := readRest(r.Context(), share, &steadyReader{w: w, source: source}, head.Bytes(), size)
	if !errors.Is(err, errNoRoom) {
		err = unreadable(err)
	}
	return body, share.release, err
}

var pieces = sync.Pool{New: func() any { return new([smallBody]byte) }}

// readRest reads the first size bytes of a body into one allocation, and all that follows piece by piece.
func readRest(ctx context.Context, share *share, source *steadyReader, head []byte, size int64) ([]byte, error) {
	if err := share.grow(ctx, size); err != nil {
		return nil, err
	}
	var err error
	if known := len(head); int64(known) < size {
		whole := make([]byte, size)
		copy(whole, head)
		var n int
		n, err = source.fill(whole[known:])
		head = whole[:known+n]
	}
	parts := [][]byte{head}
	for err == nil {
		piece := pieces.Get().(*[smallBody]byte)
		defer pieces.Put(piece)
		var n int
		if n, err = source.fill(piece[:]); n > 0 && (err == nil || err == io.EOF) { //nolint:errorlint // see unreadable
			parts, err = append(parts, piece[:n]), cmp.Or(share.grow(ctx, int64(n)), err)
		}
	}
	switch {
	case err != io.EOF: //nolint:errorlint // see unreadable
		return nil, err
	case len(parts) == 1:
		return head, nil
	}
	return bytes.Join(parts, nil), nil
}

// steadyReader cuts off a sender who would keep the room from others. Time between its reads doesn't count.
type steadyReader struct {
	w      http.ResponseWriter
	source io.Reader
	// got is how much of the present uploadStep has come, and spent how long that took.
	got   int
	spent time.Duration
}

// fill reads until p is full, or there is an error.
func (s *steadyReader) fill(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = s.fillInTime(p[n:min(len(p), n+uploadStep-s.got)])
		n += more
	}
	return n, err
}

func (s *steadyReader) fillInTime(p []byte) (n int, err error) {
	began, cut := time.Now(), make(chan struct{})
	// A deadline that was set ahead would replace a stricter one of the server's.
	stall := time.AfterFunc(patience-s.spent, func() {
		_ = http.NewResponseController(s.w).SetReadDeadline(time.Now()) // all of Caddy's protocols have one
		close(cut)
	})
	// io.ReadFull would give a body's end the same error as one that broke off.
	for n < len(p) && err == nil {
		var more int
		more, err = s.source.Read(p[n:])
		n += more
	}
	if !stall.Stop() {
		<-cut
		return n, errStalled
	}
	if s.got, s.spent = s.got+n, s.spent+time.Since(began); s.got == uploadStep {
		s.got, s.spent = 0, 0
	}
	return n, err
}

// unreadable turns the error that ended a body into the sender's answer, or nil.
func unreadable(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", tooLarge.Limit)}
	}
	switch err { //nolint:errorlint // a wrapped EOF is a broken connection
	case nil, io.EOF:
		return nil
	case errStalled:
		return &Error{http.StatusRequestTimeout, fmt.Sprintf("the upload stalled: each %d KiB must come within %s", uploadStep>>10, patience)}
	}
	return &Error{http.StatusBadRequest, "the upload broke off before the body was complete"}
}

// turn is a request's turn to decode a body that is, or may turn out to be, large.
type turn struct {
	uploads uploads
	request *http.Request
	taken   bool
}

// decode takes the turn at once if the body is large or compressed.
func (u uploads) decode(r *http.Request, body []byte) (t turn, err error) {
	if t = (turn{uploads: u, request: r}); len(body) > smallBody || r.Header.Get("Content-Encoding") != "" {
		err = t.take()
	}
	return t, err
}

// take waits for the turn, unless the request has it.
func (t *turn) take() error {
	if t.taken {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.request.Context(), patience)
	defer cancel()
	// Acquire would refuse even a free turn to a sender that has closed its side.
	if t.taken = t.uploads.decoding.TryAcquire(1) || t.uploads.decoding.Acquire(ctx, 1) == nil; !t.taken {
		return errNoRoom
	}
	return nil
}

// release may be called again.
func (t *turn) release() {
	if t.taken {
		t.taken = false
		t.uploads.decoding.Release(1)
	}
}
