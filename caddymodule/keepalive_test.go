package caddymodule

import (
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/stretchr/testify/assert"
)

func TestAnIdleConnectionIsDroppedBeforeN8nDropsIt(t *testing.T) {
	const short = 2 * time.Second
	for options, want := range map[string][]time.Duration{
		"to a:1":                          {short},
		"to https://a":                    {short},
		"deliver {\nreverse_proxy a:1\n}": {short},
		"to a:1\non_failure {\nreverse_proxy b:1\n}":                                        {short, short},
		"deliver {\nhandle /a {\nroute {\nreverse_proxy a:1\n}\n}\nreverse_proxy b:1\n}":    {short, short},
		"deliver {\nreverse_proxy a:1 {\ntransport http {\nkeepalive_idle_conns 4\n}\n}\n}": {short},
		"deliver {\nreverse_proxy a:1 {\ntransport http {\nkeepalive 2m\n}\n}\n}":           {2 * time.Minute},
		"deliver {\nreverse_proxy a:1 {\ntransport fastcgi\n}\n}":                           nil,
	} {
		var got []time.Duration
		for _, routes := range provisioned(t, site(options)).nested {
			eachHandler(routes, func(handler caddyhttp.MiddlewareHandler) {
				if transport := transportOf(handler); transport != nil {
					got = append(got, transport.Transport.IdleConnTimeout)
				}
			})
		}
		assert.Equal(t, want, got, options)
	}
}
