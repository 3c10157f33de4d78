package caddymodule

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBadTemporalConfigurations(t *testing.T) {
	const needed = "task_queue q\nworkflow W\n"
	handler := func(address, options string) string {
		return "hookguard_temporal " + address + " {\n" + options + "\n}\n"
	}
	deliver := func(address, options string) string { return site("deliver {\n" + handler(address, options) + "}") }
	with := func(options string) string { return deliver("localhost:7233", needed+options) }
	good := handler("localhost:7233", needed)

	assert.NoError(t, validate(with("tls")))
	assert.NoError(t, validate(site("deliver {\nhandle /a {\n"+good+"}\n}")))
	for config, want := range map[string]string{
		":8080 {\n" + good + "}":                       "only inside",
		site("to a:1\non_failure {\n" + good + "}"):    "only inside",
		deliver("", needed):                            "needs an address",
		deliver("localhost", needed):                   "a host and a port",
		deliver("https://localhost:7233", needed):      "a host and a port",
		deliver("localhost:7233", "workflow W"):        "task_queue is required",
		deliver("localhost:7233", "task_queue q"):      "workflow is required",
		with("api_key {env.HOOKGUARD_TEST_UNSET}"):     "api_key",
		with(`api_key "Bearer x"`):                     "no white space",
		with("retry {\ncap 10ms\n}"):                   "cap is below base",
		with("retry {\nattempts 3000000000\n}"):        "attempts must be",
		with("tls {\ncert a.pem\n}"):                   "go together",
		with("tls {\nca missing.pem\n}"):               "no such file",
		with("tls {\nca temporal.go\n}"):               "holds no PEM certificate",
		with("tls {\ncert a\nkey \"-----BEGIN x\"\n}"): "not its content",
	} {
		assert.ErrorContains(t, validate(config), want, config)
	}
}
