package event

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestErrorsAreGroupedWithoutTheirParticulars(t *testing.T) {
	group := func(node string, status int, message string) string {
		e := Event{Status: Status{State: Dead}, ID: "r_00000000000000000000"}
		e.Progress.Attempts, e.Progress.Run.Fault.Node = []Attempt{{Status: status, Error: message}}, node
		return e.ErrorGroup()
	}
	for a, b := range map[string]string{
		"order 17 not found":                                    "order 0f8fad5b-d9cb-469f-a165-70867728950e not found",
		"no customer cus_NffrFeUfNV":                            "no customer [redacted]",
		"expired at Mon, 7 Jan 2030 09:00:00 GMT":               "expired at Tue, 12 Feb 2030 10:30:00 GMT",
		"limit hit at 2030-01-31T09:00:00Z, retry in 1.5s":      "limit hit at 2031-02-01T10:11:12.345Z, retry in 20s",
		"read tcp 10.0.0.1:40001->10.0.0.2:5678: reset by peer": "read tcp 10.0.0.1:5->10.0.0.3:5678: reset by peer",
	} {
		assert.Equal(t, group("", 500, a), group("", 500, b), a)
	}
	assert.NotEqual(t, group("", 500, "failed with status code 401"), group("", 500, "failed with status code 503"))
	like := group("A", 500, "order 1 not found")
	for _, other := range []string{group("B", 500, "order 1 not found"), group("A", 502, "order 1 not found"), group("A", 500, "order 1 is closed")} {
		assert.NotEqual(t, like, other)
	}
}
