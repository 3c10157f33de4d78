package caddymodule

import (
	"context"
	"net"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// eachHandler visits the handlers of a subroute, at any depth.
func eachHandler(handler caddyhttp.MiddlewareHandler, visit func(caddyhttp.MiddlewareHandler)) {
	visit(handler)
	if subroute, ok := handler.(*caddyhttp.Subroute); ok {
		for _, route := range subroute.Routes {
			for _, inner := range route.Handlers {
				eachHandler(inner, visit)
			}
		}
	}
}

// Addresses implements upstream.Dialer. It leaves out those that depend on a request.
func (n *nested) Addresses() (addresses []string) {
	eachHandler(n.routes, func(handler caddyhttp.MiddlewareHandler) {
		switch handler := handler.(type) {
		case *Temporal:
			addresses = append(addresses, handler.starter.Address)
		case *reverseproxy.Handler:
			for _, upstream := range handler.Upstreams {
				if address, err := resolve("upstream", upstream.Dial); err == nil {
					addresses = append(addresses, address)
				}
			}
		}
	})
	return addresses
}

// Dial implements upstream.Dialer.
func (*nested) Dial(ctx context.Context, address string) error {
	parsed, err := caddy.ParseNetworkAddress(address)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, parsed.Network, parsed.JoinHostPort(0))
	if err != nil {
		return err
	}
	return conn.Close()
}
