// Package report keeps each route's totals for each UTC day, whatever becomes of its events, and sums them for a period.
package report

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Counts are what a report adds up. docs/teams.md defines each.
type Counts struct {
	Received   int64 `json:"received"`
	Duplicates int64 `json:"duplicates"`
	Ignored    int64 `json:"ignored"`
	Refused    int64 `json:"refused"`
	Delivered  int64 `json:"delivered"`
	Retried    int64 `json:"retried"`
	Dead       int64 `json:"dead"`
	Rejected   int64 `json:"rejected"`
}

func (c *Counts) add(more Counts) {
	c.Received += more.Received
	c.Duplicates += more.Duplicates
	c.Ignored += more.Ignored
	c.Refused += more.Refused
	c.Delivered += more.Delivered
	c.Retried += more.Retried
	c.Dead += more.Dead
	c.Rejected += more.Rejected
}

// totals are a route's figures for a time.
type totals struct {
	Counts
	Times histogram `json:"times,omitzero"`
}

func (t *totals) add(more totals) {
	t.Counts.add(more.Counts)
	for bucket, n := range more.Times {
		t.Times.add(bucket, n)
	}
}

// histogram counts durations by bucket. Bucket b is around 2^(b/bucketsPerDoubling) milliseconds. This is a stored format.
type histogram map[int]int64

const bucketsPerDoubling = 8

func bucketOf(d time.Duration) int {
	return int(math.Round(bucketsPerDoubling * math.Log2(max(d.Seconds()*1000, 1))))
}

func (h *histogram) add(bucket int, n int64) {
	if *h == nil {
		*h = histogram{}
	}
	(*h)[bucket] += n
}

// seconds returns the duration that a share of those counted did not exceed, or nil if there are none.
func (h histogram) seconds(share float64) *float64 {
	var all, seen int64
	for _, n := range h {
		all += n
	}
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		if seen += h[bucket]; float64(seen) >= share*float64(all) {
			return new(math.Round(math.Exp2(float64(bucket)/bucketsPerDoubling)) / 1000)
		}
	}
	return nil
}
