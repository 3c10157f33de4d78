package intake

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
)

// maxPrealloc is how much memory a Content-Length gets on its word alone.
const maxPrealloc = 1 << 20

// ReadBody reads a whole body of at most limit bytes, or returns an *Error.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	var (
		body bytes.Buffer
		err  error = &http.MaxBytesError{Limit: limit}
	)
	if r.ContentLength <= limit {
		body.Grow(int(min(max(r.ContentLength, 0), maxPrealloc)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", tooLarge.Limit)}
	}
	if err != nil {
		return nil, &Error{http.StatusBadRequest, "the upload broke off before the body was complete"}
	}
	return body.Bytes(), nil
}

// dropConnectionHeaders removes what speaks only of the sender's connection. Done
// any later, Connection could strip a verified header, or hookguard's own.
func dropConnectionHeaders(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Upgrade", "Expect"} {
		delete(header, name)
	}
}

func snapshot(r *http.Request) event.Request {
	return event.Request{
		Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Proto: r.Proto,
		RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: r.Header.Clone(),
	}
}
