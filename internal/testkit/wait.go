// Package testkit runs the real parts that hookguard's tests need: redis-server,
// the built binary and a recording upstream, all on free loopback ports.
//
// Whatever it starts ends with the test, or with the test process if that dies.
package testkit

import (
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen soon.
const Patience = 30 * time.Second

const pollInterval = 20 * time.Millisecond

// Eventually fails the test unless cond becomes true within [Patience].
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	Within(t, Patience, what, cond)
}

// Within fails the test unless cond becomes true within d.
func Within(t testing.TB, d time.Duration, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(d); !cond(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for: %s", d, what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
