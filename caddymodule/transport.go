package caddymodule

import (
	"bytes"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// storedBodyKey is the context key of an attempt's body.
type storedBodyKey struct{}

// directTransport is the transport of `to`, where no handler can have changed a request's body.
type directTransport struct{ *reverseproxy.HTTPTransport }

// RoundTrip unwraps a stored body. Go sends one that it knows to be in memory in the same write as the headers.
func (t directTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if body, _ := r.Context().Value(storedBodyKey{}).([]byte); len(body) > 0 {
		direct := *r
		direct.Body, r = io.NopCloser(bytes.NewReader(body)), &direct
	}
	return t.HTTPTransport.RoundTrip(r)
}

// streamline tunes the provisioned handlers of proxyTo.
func streamline(routes *caddyhttp.Subroute, concurrency int) {
	eachHandler(routes, func(handler caddyhttp.MiddlewareHandler) {
		if transport := transportOf(handler); transport != nil {
			pool := transport.Transport
			pool.MaxIdleConnsPerHost = max(pool.MaxIdleConnsPerHost, concurrency)
			handler.(*reverseproxy.Handler).Transport = directTransport{transport}
		}
	})
}

// closeIdle drops the upstream connections of a replaced configuration, which
// reverse_proxy would keep until its keepalive ends.
func closeIdle(handler caddyhttp.MiddlewareHandler) {
	if transport := transportOf(handler); transport != nil {
		transport.Transport.CloseIdleConnections()
	}
}

// transportOf returns nil unless the handler is a provisioned proxy to HTTP.
func transportOf(handler caddyhttp.MiddlewareHandler) *reverseproxy.HTTPTransport {
	proxy, ok := handler.(*reverseproxy.Handler)
	if !ok {
		return nil
	}
	switch transport := proxy.Transport.(type) {
	case directTransport:
		return transport.HTTPTransport
	case *reverseproxy.HTTPTransport:
		if transport.Transport != nil {
			return transport
		}
	}
	return nil
}
