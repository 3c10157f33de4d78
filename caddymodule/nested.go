package caddymodule

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
)

// proxyTo returns the handlers that `to` is short for.
func proxyTo(upstreams []string) (*caddyhttp.Subroute, error) {
	tokens := []caddyfile.Token{{Text: "reverse_proxy"}}
	for _, upstream := range upstreams {
		address, err := resolve("to", upstream)
		if err != nil {
			return nil, err
		}
		address = strings.TrimSuffix(address, "/")
		// Caddy would take the host for the name of a network, and fail only when it dials.
		if host, rest, found := strings.Cut(address, "/"); found && !strings.HasPrefix(rest, "/") && strings.ContainsAny(host, ".:") {
			return nil, errors.New("to: an upstream has no path: to change the path, use deliver with rewrite and reverse_proxy")
		}
		tokens = append(tokens, caddyfile.Token{Text: address})
	}
	proxy := new(reverseproxy.Handler)
	if err := proxy.UnmarshalCaddyfile(caddyfile.NewDispenser(tokens)); err != nil {
		return nil, fmt.Errorf("to: %w", withoutPlace(err))
	}
	route := caddyhttp.Route{}
	route.HandlersRaw = append(route.HandlersRaw, caddyconfig.JSONModuleObject(proxy, "handler", "reverse_proxy", nil))
	return &caddyhttp.Subroute{Routes: caddyhttp.RouteList{route}}, nil
}

// withoutPlace strips the line from a dispenser's error, for tokens that came from no file.
func withoutPlace(err error) error {
	for errors.Unwrap(err) != nil && strings.HasSuffix(err.Error(), ", at :0") {
		err = errors.Unwrap(err)
	}
	return err
}

// nested runs Caddy handlers for a stored request, with no client behind it.
type nested struct {
	routes   *caddyhttp.Subroute
	server   *caddyhttp.Server
	compiled caddyhttp.Handler
}

var errUnanswered = errors.New("no handler answered the request")

func (a *App) newNested(ctx caddy.Context, routes *caddyhttp.Subroute) (*nested, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, errors.New("hookguard must be part of an HTTP server's routes")
	}
	if err := routes.Provision(ctx); err != nil {
		return nil, err
	}
	end := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	n := &nested{routes: routes, server: server, compiled: routes.Routes.Compile(end)}
	if routes.Errors != nil {
		n.compiled = caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error { return routes.ServeHTTP(w, r, end) })
	}
	a.nested = append(a.nested, routes)
	return n, nil
}

// Send implements delivery.Upstream.
func (n *nested) Send(ctx context.Context, stored event.Request, body []byte, keep int64) delivery.Exchange {
	r, err := restore(stored, body)
	if err != nil {
		return delivery.Exchange{Err: err, Unsent: true}
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, storedBodyKey{}, body))
	defer cancel(nil)
	wire := &wireWatch{cancel: cancel, replayable: isReplayable(r)}
	w := &recorder{header: http.Header{}, keep: keep}
	err = n.serve(w, caddyhttp.PrepareRequest(r.WithContext(wire.attach(ctx)), caddy.NewReplacer(), w, n.server))

	const clientClosedRequest = 499 // what reverse_proxy writes for a cancelled context
	reply, partial := w.result()
	if reply != nil && (ctx.Err() == nil || reply.Status != clientClosedRequest) {
		return delivery.Exchange{Reply: reply, Partial: partial || err != nil}
	}
	handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil:
		err = errUnanswered
	case handlerErr.StatusCode/100 == 4:
		// A handler such as basic_auth has refused the request.
		return delivery.Exchange{Reply: &event.Reply{Status: handlerErr.StatusCode, Header: http.Header{}}}
	case handlerErr.Err != nil:
		err = handlerErr.Err
	}
	// Other transports than HTTP's tell nothing of their connections, so silence alone proves nothing.
	failedToConnect := wire.dialed.Load() || errors.As(err, new(reverseproxy.DialError)) ||
		handlerErr.StatusCode == http.StatusServiceUnavailable
	return delivery.Exchange{Err: err, Unsent: failedToConnect && !wire.connected.Load()}
}

// serve turns a panic into an error. reverse_proxy panics when a reply breaks off.
func (n *nested) serve(w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler aborted: %v", cause)
		}
	}()
	return n.compiled.ServeHTTP(w, r)
}

// restore builds a request as a server would have. It has no GetBody, so that
// Go's transport can't send it a second time.
func restore(stored event.Request, body []byte) (*http.Request, error) {
	target, err := url.ParseRequestURI(stored.URI)
	if err != nil {
		return nil, errors.New("the stored request's path is malformed")
	}
	r := &http.Request{
		Method: stored.Method, URL: target, RequestURI: stored.URI, Host: stored.Host, Header: stored.Header,
		Proto: stored.Proto, RemoteAddr: stored.RemoteAddr, Body: http.NoBody, ContentLength: int64(len(body)),
	}
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(stored.Proto)
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	if stored.TLS {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	return r, nil
}
