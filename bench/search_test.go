package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/hookguard/hookguard/internal/testkit"
)

// BenchmarkSearch compares intake with itself while a search for a text that no event has goes through 100,000, again and again.
func BenchmarkSearch(b *testing.B) {
	const stored = 100_000
	heading("Search", "Events/s", "While searching", "Share", "Seconds for a search", "Calls for it")
	for _, s := range stores {
		s.options = fmt.Sprintf("history %d 1GiB\n", stored)
		r := s.start(b, answer)
		r.send(standardLoad, count(stored))
		r.drain()
		began := time.Now()
		searched, calls := r.search(func() bool { return true })
		took := time.Since(began)
		assert.Equal(b, stored, searched)

		rates := alternate([]bool{false, true}, func(searching bool) float64 {
			var (
				searcher sync.WaitGroup
				measured atomic.Bool
			)
			searcher.Go(func() {
				for searching && !measured.Load() {
					r.search(func() bool { return !measured.Load() })
				}
			})
			defer searcher.Wait()
			defer measured.Store(true)
			return r.measure(speedCase{s, standardLoad}).perSecond
		})
		itself := func(rate float64) float64 { return rate }
		alone, beside := median(rates[0], itself), median(rates[1], itself)
		fmt.Printf("| %s | %.0f | %.0f | %.2f | %.0f | %d |\n", s.name, alone, beside, beside/alone, took.Seconds(), calls)
		r.stop()
	}
}

// search goes on until it ends, or more says no.
func (r *rig) search(more func() bool) (searched, calls int) {
	for cursor := ""; more() && (calls == 0 || cursor != ""); calls++ {
		var page struct {
			Next     string
			Searched int
		}
		answer, err := testkit.Try(testkit.NewRequest(r.b, http.MethodGet, "http://"+r.caddy.AdminAddr+"/hookguard/events?text=in+no+body&cursor="+cursor, ""))
		assert.True(r.b, err == nil && answer.OK() && json.Unmarshal([]byte(answer.Body), &page) == nil, "%v, %v", answer, err)
		searched, cursor = searched+page.Searched, page.Next
	}
	return searched, calls
}
