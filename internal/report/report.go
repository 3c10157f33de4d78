package report

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/internal/store"
)

// Report is the answer to GET /report.
type Report struct {
	// Since and Until are the starts of two UTC days. Until's day is left out.
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Routes []Row     `json:"routes"`
	// Note says why totals may be missing.
	Note string `json:"note,omitzero"`
}

// Row is one route's figures.
type Row struct {
	Name string `json:"name"`
	Counts
	// These are from arrival to delivery, and nil if nothing was delivered.
	MedianSeconds *float64 `json:"median_seconds"`
	P95Seconds    *float64 `json:"p95_seconds"`
}

// Read sums the days that a period touches. A zero since stands for all that are kept.
func Read(ctx context.Context, records store.Records, routes []string, since, until time.Time) (Report, error) {
	today := dayOf(time.Now())
	first, end := dayOf(since), dayOf(until.Add(-time.Nanosecond))+1
	report := Report{Routes: make([]Row, len(routes))}
	report.Since, report.Until = startOf(first), startOf(end)
	if oldest := today - KeptDays; first < oldest {
		first, report.Note = oldest, fmt.Sprintf("Totals are kept for %d days, so there are none from before %s.", KeptDays, startOf(oldest).Format(time.DateOnly))
	}

	var mu sync.Mutex
	sums := make([]totals, len(routes))
	reads, failed := errgroup.WithContext(ctx)
	reads.SetLimit(parallelCalls)
	for i, name := range routes {
		for day := first; day < min(end, today+1) && failed.Err() == nil; day++ {
			reads.Go(func() error {
				stored, err := records.Load(failed, sheet{name, day}.key())
				var r record
				if json.Unmarshal([]byte(stored), &r) == nil {
					mu.Lock()
					defer mu.Unlock()
					sums[i].add(r.totals)
				}
				return err
			})
		}
	}
	err := errors.Join(reads.Wait(), ctx.Err())
	for i, sum := range sums {
		report.Routes[i] = Row{Name: routes[i], Counts: sum.Counts, MedianSeconds: sum.Times.seconds(0.5), P95Seconds: sum.Times.seconds(0.95)}
	}
	if !slices.ContainsFunc(sums, func(sum totals) bool { return sum.Counts != Counts{} }) {
		report.Note = cmp.Or(report.Note, "Nothing was counted in this period. Counting begins when a release that has reports first runs.")
	}
	return report, err
}

// Days names the first and the last day.
func (r Report) Days() string {
	return r.Since.Format(time.DateOnly) + " to " + r.Until.Add(-oneDay).Format(time.DateOnly) + ", UTC"
}

// Table returns the rows as text, under the names that their fields have in JSON.
func (r Report) Table() [][]string {
	seconds := func(s *float64) string {
		if s == nil {
			return ""
		}
		return strconv.FormatFloat(*s, 'f', -1, 64)
	}
	rows := [][]string{{"name", "received", "duplicates", "ignored", "refused", "delivered", "retried", "dead", "rejected", "median_seconds", "p95_seconds"}}
	for _, route := range r.Routes {
		row := []string{route.Name}
		for _, n := range []int64{route.Received, route.Duplicates, route.Ignored, route.Refused, route.Delivered, route.Retried, route.Dead, route.Rejected} {
			row = append(row, strconv.FormatInt(n, 10))
		}
		rows = append(rows, append(row, seconds(route.MedianSeconds), seconds(route.P95Seconds)))
	}
	return rows
}

// WriteCSV writes the Table. A route's name can't begin a formula.
func (r Report) WriteCSV(w io.Writer) error { return csv.NewWriter(w).WriteAll(r.Table()) }
