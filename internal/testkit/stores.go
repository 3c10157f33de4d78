package testkit

import "testing"

// Store is one of hookguard's stores, ready for a test.
type Store struct {
	Line  string // selects it in [Config.App]; empty for the embedded file, the default
	Redis *Redis // nil for the embedded file
}

// Store returns the server as hookguard's store.
func (r *Redis) Store() Store {
	return Store{Line: "store redis " + r.URL() + "\n", Redis: r}
}

// EachStore runs test as a parallel subtest on the embedded file and on a new Redis.
func EachStore(t *testing.T, test func(*testing.T, Store)) {
	t.Helper()
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		test(t, Store{})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, StartRedis(t).Store())
	})
}
