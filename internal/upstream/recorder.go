package upstream

import (
	"net/http"
	"sync"
	"time"

	"github.com/hookguard/hookguard/internal/event"
)

// linger is how long a reply of unknown length may take before it counts as a stream.
const linger = 100 * time.Millisecond

// recorder keeps what a Handler answers.
type recorder struct {
	header http.Header
	call   *Call

	// reverse_proxy writes 1xx answers and flushes from other goroutines.
	mu        sync.Mutex
	reply     *event.Reply
	partial   bool
	lingering *time.Timer
	stream    *Stream
	ended     bool
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) Flush() {}

func (w *recorder) WriteHeader(status int) {
	if status >= http.StatusOK && !w.call.Answered.Load() {
		header := w.header.Clone()
		header.Del("Trailer")
		w.begin(status, header)
	}
}

// begin keeps the header. Only its first call counts.
func (w *recorder) begin(status int, header http.Header) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reply != nil {
		return
	}
	w.call.Answered.Store(true)
	w.reply = &event.Reply{Status: status, Header: header}
	if w.call.Relay != nil && header.Get("Content-Length") == "" {
		w.lingering = time.AfterFunc(linger, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.offer()
		})
	}
}

// offer lets the caller take the reply as a stream. It needs the lock.
func (w *recorder) offer() {
	if w.call.Relay == nil || w.stream != nil || w.partial || w.ended {
		return
	}
	if w.stream = w.call.Relay(*w.reply); w.stream != nil {
		w.stream.write(w.reply.Body)
	}
}

// Write takes what it can't keep too, so that the upstream isn't cut off.
func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if stream := w.keep(p); stream != nil {
		stream.write(p)
	}
	return len(p), nil
}

// keep returns the stream that is to get the bytes too, or nil.
func (w *recorder) keep(p []byte) *Stream {
	w.mu.Lock()
	defer w.mu.Unlock()
	room := int(min(int64(len(p)), w.call.Keep-int64(len(w.reply.Body))))
	if room < len(p) {
		w.offer()
		w.partial = true
	}
	w.reply.Body = append(w.reply.Body, p[:room]...)
	return w.stream
}

func (w *recorder) result() Exchange {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended = true; w.lingering != nil {
		w.lingering.Stop()
	}
	return Exchange{Reply: w.reply, Partial: w.partial}
}
