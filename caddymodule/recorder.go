package caddymodule

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"

	"github.com/hookguard/hookguard/internal/event"
)

// recorder keeps what nested handlers answer.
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

// wireWatch follows an attempt's connections. Once it has one, the upstream may have acted.
type wireWatch struct {
	cancel     context.CancelCauseFunc
	replayable bool

	dialed, connected, unanswered atomic.Bool
}

var errLostConnection = errors.New("the connection was lost before an answer")

// isReplayable reports whether Go's transport would send r again by itself
// when a reused connection dies.
func isReplayable(r *http.Request) bool {
	if r.ContentLength > 0 {
		return false
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil
}

func (w *wireWatch) attach(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { w.dialed.Store(true) },
		GotConn: func(info httptrace.GotConnInfo) {
			w.connected.Store(true)
			if w.unanswered.Swap(true) && w.replayable {
				// Cancelling alone would race with the write.
				w.cancel(errLostConnection)
				_ = info.Conn.Close()
			}
		},
		GotFirstResponseByte: func() { w.unanswered.Store(false) },
	})
}
