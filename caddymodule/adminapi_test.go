package caddymodule

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAdminAPITellsNoConfigurationYetFromOneWithoutHookguard(t *testing.T) {
	want := func(status int, detail string) {
		t.Helper()
		answer := httptest.NewRecorder()
		require.NoError(t, serveAdmin(answer, httptest.NewRequest(http.MethodGet, adminPrefix+"/routes", nil)))
		assert.Equal(t, status, answer.Code)
		assert.Contains(t, answer.Body.String(), detail)
	}
	want(http.StatusServiceUnavailable, "starting")

	require.NoError(t, caddy.Run(&caddy.Config{Admin: &caddy.AdminConfig{Disabled: true, Config: &caddy.ConfigSettings{Persist: new(false)}}}))
	t.Cleanup(func() { assert.NoError(t, caddy.Stop()) })
	want(http.StatusNotFound, "does not use hookguard")
}
