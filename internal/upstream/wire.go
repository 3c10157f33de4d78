package upstream

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// wireWatch follows an attempt's connections. Once it has one, the upstream may have acted.
type wireWatch struct {
	call *Call
	// cancel is set if the request isReplayable.
	cancel context.CancelCauseFunc

	dialed, unanswered atomic.Bool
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
			w.call.Connected.Store(true)
			if w.unanswered.Swap(true) && w.cancel != nil {
				// Cancelling alone would race with the write.
				w.cancel(errLostConnection)
				_ = info.Conn.Close()
			}
		},
		GotFirstResponseByte: func() { w.unanswered.Store(false) },
	})
}
