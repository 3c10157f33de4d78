package caddymodule

import (
	"cmp"
	"encoding/json"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/hookguard/hookguard/internal/n8n"
)

// shortenKeepAlive gives n8n.IdleTimeout to each proxy that sets none, at any depth. It comes before provisioning,
// which fills in Caddy's two minutes. What it can't read stays as it is, for Caddy to load or to refuse.
func shortenKeepAlive(routes *caddyhttp.Subroute) {
	for _, route := range routes.Routes {
		for i, raw := range route.HandlersRaw {
			route.HandlersRaw[i] = withShortKeepAlive(raw)
		}
	}
}

func withShortKeepAlive(raw json.RawMessage) json.RawMessage {
	var inner struct {
		Module string `json:"handler"`
		caddyhttp.Subroute
	}
	if caddy.StrictUnmarshalJSON(raw, &inner) == nil && inner.Module == "subroute" {
		shortenKeepAlive(&inner.Subroute)
		return caddyconfig.JSON(&inner, nil)
	}
	var proxy struct {
		Module string `json:"handler"`
		reverseproxy.Handler
	}
	if caddy.StrictUnmarshalJSON(raw, &proxy) != nil || proxy.Module != "reverse_proxy" {
		return raw
	}
	transport := struct {
		Module string `json:"protocol"`
		reverseproxy.HTTPTransport
	}{Module: "http"}
	if proxy.TransportRaw != nil && caddy.StrictUnmarshalJSON(proxy.TransportRaw, &transport) != nil || transport.Module != "http" {
		return raw
	}
	transport.KeepAlive = cmp.Or(transport.KeepAlive, new(reverseproxy.KeepAlive))
	transport.KeepAlive.IdleConnTimeout = cmp.Or(transport.KeepAlive.IdleConnTimeout, caddy.Duration(n8n.IdleTimeout))
	proxy.TransportRaw = caddyconfig.JSON(&transport, nil)
	return caddyconfig.JSON(&proxy, nil)
}
