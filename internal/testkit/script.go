package testkit

import (
	"io"
	"net"
	"net/http"
	"sync"
)

// Reply is a script step that answers at once, with headers written as "Name: value".
func Reply(code int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		setHeaders(w.Header(), headers)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body) // The caller may have hung up.
	}
}

// HangUp is a script step that resets the connection without an answer.
func HangUp(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
}

// Hold returns a script step that keeps requests waiting until release is called,
// and then answers with step.
func Hold(step http.HandlerFunc) (held http.HandlerFunc, release func()) {
	released := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			step(w, r)
		case <-r.Context().Done():
		}
	}, sync.OnceFunc(func() { close(released) })
}
