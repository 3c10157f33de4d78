package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/hookguard/hookguard/internal/event"
)

// Proxy is a Sender for one plain HTTP server. It sends and answers what Caddy's reverse_proxy would, without
// that handler's copies of the request, its placeholders and its log fields, which cost more than the call.
type Proxy struct {
	// Address is a host and a port.
	Address   string
	Transport http.RoundTripper
	// Trusts reports whether a request came from a proxy whose X-Forwarded headers count.
	Trusts func(*http.Request) bool
}

// Send implements Sender. It changes the request's header.
func (p *Proxy) Send(ctx context.Context, stored event.Request, body []byte, call *Call) Exchange {
	return send(ctx, stored, body, call, p.serve)
}

var (
	errSwitched = errors.New("the upstream switched protocols unasked")
	buffers     = sync.Pool{New: func() any { return new([32 << 10]byte) }}
)

func (p *Proxy) serve(w *recorder, r *http.Request) Failure {
	r.URL.Scheme, r.URL.Host = "http", p.Address
	takesTrailers := httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers")
	if nextHop(r.Header, r.ProtoMajor, r.ProtoMinor); takesTrailers {
		r.Header["Te"] = []string{"trailers"}
	}
	if _, named := r.Header["User-Agent"]; !named {
		r.Header["User-Agent"] = []string{""} // or Go would name itself
	}
	p.noteOrigin(r)

	reply, err := p.Transport.RoundTrip(r)
	if err != nil {
		return Failure{Err: err}
	}
	defer reply.Body.Close()
	if reply.StatusCode < http.StatusOK {
		return Failure{Err: errSwitched}
	}
	via := reply.Header["Via"]
	reply.Header["Via"] = nil
	nextHop(reply.Header, reply.ProtoMajor, reply.ProtoMinor)
	reply.Header["Via"] = append(reply.Header["Via"], via...) // Caddy puts its own first here
	w.begin(reply.StatusCode, reply.Header)
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	_, err = io.CopyBuffer(w, reply.Body, buffer[:])
	return Failure{Err: err}
}

var hopHeaders = []string{"Alt-Svc", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// nextHop drops what speaks only of the last connection, and adds this hop.
func nextHop(header http.Header, major, minor int) {
	DropConnection(header)
	for _, name := range hopHeaders {
		delete(header, name)
	}
	header["Via"] = append(header["Via"], strconv.Itoa(major)+"."+strconv.Itoa(minor)+" Caddy")
}

func (p *Proxy) noteOrigin(r *http.Request) {
	const forKey, protoKey, hostKey = "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host"
	clients, protos, hosts := r.Header[forKey], r.Header[protoKey], r.Header[hostKey]
	client, _, err := net.SplitHostPort(r.RemoteAddr)
	if (err != nil || len(clients)+len(protos)+len(hosts) > 0) && !p.Trusts(r) {
		clients, protos, hosts = nil, nil, nil
		for _, name := range []string{forKey, protoKey, hostKey} {
			delete(r.Header, name)
		}
		if err != nil {
			return // it came through a socket that has no address
		}
	}
	client, _, _ = strings.Cut(client, "%")
	if earlier := strings.Join(clients, ", "); earlier != "" {
		client = strings.TrimSuffix(earlier+", "+client, ", ")
	}
	if client != "" {
		r.Header[forKey] = []string{client}
	}
	proto := "http"
	if r.TLS != nil {
		proto = "https"
	}
	r.Header[protoKey], r.Header[hostKey] = lastOr(protos, proto), lastOr(hosts, r.Host)
}

func lastOr(values []string, own string) []string {
	if n := len(values); n > 0 && values[n-1] != "" {
		return values[n-1:]
	}
	return []string{own}
}

// DropConnection removes the Connection header, and those that it names.
func DropConnection(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	delete(header, "Connection")
}
