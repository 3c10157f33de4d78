package caddymodule

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/hookguard/hookguard/internal/n8naudit"
)

// guardOf implements n8naudit.GuardOf. It goes by the matchers for paths and methods, and takes any other to match.
func (a *App) guardOf(method, path string) *n8naudit.Guard {
	ctx := context.WithValue(context.Background(), caddy.ReplacerCtxKey, caddy.NewReplacer())
	r := (&http.Request{Method: method, URL: &url.URL{Path: path}, Header: http.Header{}}).WithContext(ctx)
	for server := range a.servers {
		if h, _ := firstGuard(server.Routes, r); h != nil {
			guard := &n8naudit.Guard{Route: h.front.Route, Methods: h.front.Methods, GuardsChat: h.front.GuardsChat, Verifies: len(h.front.Route.SecretTags) > 0}
			for _, part := range h.front.Keys.Scope {
				if name, isHeader := strings.CutPrefix(part.String(), "header:"); isHeader {
					guard.ScopeHeaders = append(guard.ScopeHeaders, name)
				}
			}
			return guard
		}
	}
	return nil
}

// firstGuard also reports whether a proxy surely takes the request before any route does.
func firstGuard(routes caddyhttp.RouteList, r *http.Request) (guard *Handler, taken bool) {
	for _, route := range routes {
		may, sure := matches(route.MatcherSets, r)
		if !may {
			continue
		}
		for _, handler := range route.Handlers {
			switch handler := handler.(type) {
			case *Handler:
				return handler, false
			case *caddyhttp.Subroute:
				guard, taken = firstGuard(handler.Routes, r)
			case *reverseproxy.Handler:
				taken = true
			}
			if guard != nil || taken && sure {
				return guard, taken
			}
			if taken {
				break
			}
		}
		taken = false
	}
	return nil, false
}

func matches(sets caddyhttp.MatcherSets, r *http.Request) (may, sure bool) {
	may, sure = len(sets) == 0, len(sets) == 0
	for _, set := range sets {
		setMay, setSure := true, true
		for _, matcher := range set {
			oneMay, oneSure := true, false
			switch matcher := matcher.(type) {
			case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE, *caddyhttp.MatchMethod:
				oneMay, _ = matcher.(caddyhttp.RequestMatcherWithError).MatchWithError(r) // these three have no errors
				oneSure = oneMay
			case *caddyhttp.MatchNot:
				innerMay, innerSure := matches(matcher.MatcherSets, r)
				oneMay, oneSure = !innerSure, !innerMay
			}
			setMay, setSure = setMay && oneMay, setSure && oneSure
		}
		may, sure = may || setMay, sure || setSure
	}
	return may, sure
}
