package caddymodule

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichRouteGuardsAPath(t *testing.T) {
	app := provisioned(t, `hooks.example.com:8080 {
		@guarded {
			path /webhook/*
			not path /webhook/chat /webhook/team/*
		}
		hookguard @guarded most {
			to a:1
			scope header:X-Token query:t
		}
		route /webhook/team/* {
			@tester header X-Test 1
			reverse_proxy @tester a:1
			reverse_proxy /webhook/team/open a:1
			@posts method POST
			hookguard @posts team {
				to a:1
			}
		}
		reverse_proxy a:1
	}`)
	for request, want := range map[string]string{
		"POST /webhook/orders": "most", "POST /webhook/chat": "", "POST /other": "",
		"POST /webhook/team/a": "team", "PUT /webhook/team/a": "", "POST /webhook/team/open": "",
	} {
		method, path, _ := strings.Cut(request, " ")
		got := ""
		if guard := app.guardOf(method, path); guard != nil {
			got = guard.Route.Name
		}
		assert.Equal(t, want, got, request)
	}
	assert.Equal(t, []string{"X-Token"}, app.guardOf("POST", "/webhook/orders").ScopeHeaders)
}
