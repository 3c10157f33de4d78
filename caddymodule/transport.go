package caddymodule

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/upstream"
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
func (n *nested) streamline(ctx caddy.Context, concurrency int) {
	eachHandler(n.routes, func(handler caddyhttp.MiddlewareHandler) {
		transport := transportOf(handler)
		if transport == nil {
			return
		}
		proxy, pool := handler.(*reverseproxy.Handler), transport.Transport
		proxy.Transport, pool.MaxIdleConnsPerHost = directTransport{transport}, max(pool.MaxIdleConnsPerHost, concurrency)
		// Whoever debugs gets reverse_proxy's own log.
		if address, plain := onlyServer(proxy); plain && transport.TLS == nil && !ctx.Logger(proxy).Core().Enabled(zap.DebugLevel) {
			n.direct = &upstream.Proxy{Address: address, Transport: pool, Trusts: n.trusts}
		}
	})
}

// onlyServer reports false unless the proxy has one upstream, at a fixed TCP address.
func onlyServer(proxy *reverseproxy.Handler) (address string, ok bool) {
	if len(proxy.Upstreams) != 1 || strings.ContainsAny(proxy.Upstreams[0].Dial, "{%") {
		return "", false
	}
	parsed, err := caddy.ParseNetworkAddress(proxy.Upstreams[0].Dial)
	return parsed.JoinHostPort(0), err == nil && parsed.Network == "tcp" && parsed.Host != "" && parsed.PortRangeSize() == 1
}

// trusts asks the server's trusted_proxies.
func (n *nested) trusts(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(caddyhttp.PrepareRequest(r, caddy.NewEmptyReplacer(), nil, n.server).Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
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
