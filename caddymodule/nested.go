package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/upstream"
)

// proxyTo returns the handlers that `to` is short for.
func proxyTo(upstreams []string) (*caddyhttp.Subroute, error) {
	tokens := []caddyfile.Token{{Text: "reverse_proxy"}}
	for _, to := range upstreams {
		address, err := resolve("to", to)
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
	// direct, if set, sends in the place of the handlers.
	direct *upstream.Proxy
}

func (a *App) newNested(ctx caddy.Context, routes *caddyhttp.Subroute) (*nested, error) {
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return nil, errors.New("hookguard must be part of an HTTP server's routes")
	}
	shortenKeepAlive(routes)
	if err := routes.Provision(ctx); err != nil {
		return nil, err
	}
	end := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	n := &nested{routes: routes, server: server, compiled: routes.Routes.Compile(end)}
	if routes.Errors != nil {
		n.compiled = caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error { return routes.ServeHTTP(w, r, end) })
	}
	a.nested, a.servers[server] = append(a.nested, routes), true
	return n, nil
}

// Send implements upstream.Sender.
func (n *nested) Send(ctx context.Context, stored event.Request, body []byte, call *upstream.Call) upstream.Exchange {
	if n.direct != nil {
		return n.direct.Send(ctx, stored, body, call)
	}
	return upstream.Handler(n.serve).Send(context.WithValue(ctx, storedBodyKey{}, body), stored, body, call)
}

// serve runs the handlers, and translates Caddy's error.
func (n *nested) serve(w http.ResponseWriter, r *http.Request) upstream.Failure {
	err := n.compiled.ServeHTTP(w, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, n.server))
	if err == nil {
		return upstream.Failure{}
	}
	handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
	return upstream.Failure{Err: cmp.Or(handlerErr.Err, err), Status: handlerErr.StatusCode, Dialing: errors.As(err, new(reverseproxy.DialError))}
}
