package caddymodule

import (
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/stretchr/testify/assert"
)

func TestOnlyOneFixedTCPAddressIsCalledDirectly(t *testing.T) {
	for dials, want := range map[string]bool{
		"localhost:5678": true, "[::1]:80": true,
		"a:1 b:1": false, "unix//run/n8n.sock": false, "{http.request.host}:80": false, "a:1-3": false, "tcp6/a:1": false, ":5678": false,
	} {
		proxy := new(reverseproxy.Handler)
		for dial := range strings.FieldsSeq(dials) {
			proxy.Upstreams = append(proxy.Upstreams, &reverseproxy.Upstream{Dial: dial})
		}
		address, direct := onlyServer(proxy)
		assert.Equal(t, want, direct && address == dials, dials)
		assert.Equal(t, want, direct, dials)
	}
}
