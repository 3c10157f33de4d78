package intake

import (
	"net/http"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
)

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

// snapshot shares the request's header.
func snapshot(r *http.Request) event.Request {
	return event.Request{
		Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Proto: r.Proto,
		RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: r.Header,
	}
}
