package storetest

import (
	"slices"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

var recordCases = map[string]func(*fixture){
	"a-record-swaps-and-expires": func(f *fixture) {
		key := idempotency.Sum(f.route)
		swap := func(from, to string, ttl time.Duration) string {
			value, err := f.store.Swap(f.Context(), store.Swap{Key: key, Old: from, New: to, TTL: ttl})
			f.NoError(err)
			return value
		}
		f.Equal("a", swap("", "a", time.Hour))
		f.Equal("a", swap("", "b", time.Hour))
		f.Empty(swap("a", "", time.Hour))
		f.Equal("c", swap("", "c", 20*time.Millisecond))
		f.advance(time.Second)
		f.Eventually(func() bool {
			value, err := f.store.Load(f.Context(), key)
			return err == nil && value == ""
		}, 30*time.Second, 5*time.Millisecond)
		routes, err := f.store.Routes(f.Context())
		f.NoError(err)
		f.NotContains(routes, "/records")
	},

	"a-damaged-record-starts-afresh": func(f *fixture) {
		key := idempotency.Sum(f.route)
		_, err := f.store.Swap(f.Context(), store.Swap{Key: key, New: `[1, junk`, TTL: time.Hour})
		f.NoError(err)
		list, err := store.Update(f.Context(), f.store, key, time.Hour, func(list *[]int) bool {
			*list = append(*list, 2)
			return true
		})
		f.NoError(err)
		f.Equal([]int{2}, list)
	},

	"no-update-of-a-record-is-lost": func(f *fixture) {
		add := func(n int) []int {
			list, _ := store.Update(f.Context(), f.store, idempotency.Sum(f.route), time.Hour, func(list *[]int) bool {
				if slices.Contains(*list, n) {
					return false
				}
				*list = append(*list, n)
				return true
			})
			return list
		}
		var writers sync.WaitGroup
		for n := range 20 {
			writers.Go(func() { add(n) })
		}
		writers.Wait()
		f.Len(add(0), 20)
	},
}
