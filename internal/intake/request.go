package intake

import (
	"net/http"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/upstream"
)

// dropConnectionHeaders removes what speaks only of the sender's connection. Done
// any later, Connection could strip a verified header, or hookguard's own.
func dropConnectionHeaders(header http.Header) {
	upstream.DropConnection(header)
	delete(header, "Upgrade")
	delete(header, "Expect")
}

// snapshot shares the request's header.
func snapshot(r *http.Request) event.Request {
	return event.Request{
		Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Proto: r.Proto,
		RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: r.Header,
	}
}
