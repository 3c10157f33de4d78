package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

type backlogCase struct {
	setUp
	events int64
}

type drained struct{ heap, perSecond, bytesEach float64 }

func BenchmarkBacklog(b *testing.B) {
	var cases []backlogCase
	for _, s := range stores {
		cases = append(cases, backlogCase{s, 10_000}, backlogCase{s, 100_000})
	}
	results := alternate(cases, func(c backlogCase) drained {
		r := c.start(b, answer)
		defer r.stop()
		r.admin(http.MethodPost, "/hookguard/routes/"+route+"/pause")
		empty := r.storeSize()
		r.send(standardLoad, count(c.events))
		time.Sleep(3 * time.Second) // the file store holds its last two seconds' changes in memory, whatever the backlog
		heap, size := r.heap(), r.storeSize()
		began := time.Now()
		r.admin(http.MethodPost, "/hookguard/routes/"+route+"/resume")
		r.drain()
		return drained{heap, float64(c.events) / time.Since(began).Seconds(), (size - empty) / float64(c.events)}
	})
	heading("Backlog", "Drained/s", "Against 10,000", "Heap MiB", "Against 10,000", "Store B/event")
	rate, heap := func(s drained) float64 { return s.perSecond }, func(s drained) float64 { return s.heap / mib }
	for i, own := range results {
		small := results[i-i%2]
		fmt.Printf("| %s, %d | %.0f | %.2f | %.1f | %.2f | %.0f |\n", cases[i].name, cases[i].events,
			median(own, rate), median(own, rate)/median(small, rate), median(own, heap), median(own, heap)/median(small, heap),
			median(own, func(s drained) float64 { return s.bytesEach }))
	}
}

func BenchmarkMillionKeys(b *testing.B) {
	const keys = 1_000_000
	empty := setUp{name: "file, empty"}
	cases := under(standardLoad, plain, onRedis, onFile, empty)
	rigs := map[setUp]*rig{plain: plain.start(b, answer)}
	heading("A million keys", "Store B/key")
	for _, s := range stores {
		r := s.start(b, answer)
		// Measured from a full history, which is no part of a key's cost.
		r.send(standardLoad, count(2000))
		before := r.storeSize()
		r.send(standardLoad, count(keys))
		r.caddy.AwaitIdle(route)
		fmt.Printf("| %s | %.0f |\n", s.name, (r.storeSize()-before)/keys)
		rigs[s] = r
	}
	results := alternate(cases, func(c speedCase) speed {
		r := rigs[c.setUp]
		if r == nil {
			r = c.start(b, answer)
			defer r.stop()
		}
		return r.measure(c)
	})
	printSpeeds("A million keys", cases, results)
	p99 := func(s speed) float64 { return s.p99.Seconds() }
	fmt.Printf("\np99 on the file, against an empty one: %.2f\n", median(results[2], p99)/median(results[3], p99))
}
