package upstream

import (
	"net/http"
	"sync"

	"github.com/hookguard/hookguard/internal/event"
)

// recorder keeps what a Handler answers.
type recorder struct {
	header http.Header
	keep   int64

	// reverse_proxy writes 1xx answers and flushes from other goroutines.
	mu      sync.Mutex
	reply   *event.Reply
	partial bool
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) Flush() {}

func (w *recorder) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reply == nil && status >= http.StatusOK {
		w.reply = &event.Reply{Status: status, Header: w.header.Clone()}
		w.reply.Header.Del("Trailer")
	}
}

// Write takes what it can't keep too, so that the upstream isn't cut off.
func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.mu.Lock()
	defer w.mu.Unlock()
	room := int(min(int64(len(p)), w.keep-int64(len(w.reply.Body))))
	w.reply.Body = append(w.reply.Body, p[:room]...)
	w.partial = w.partial || room < len(p)
	return len(p), nil
}

func (w *recorder) result() (reply *event.Reply, partial bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reply, w.partial
}
