package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
)

// MonthLayout is how a month is written.
const MonthLayout = "2006-01"

// ReportQuery selects routes and days. Of its filter it takes Route, Since and Until. With no time it is this month so far.
type ReportQuery struct {
	search.Filter
	Month string
}

func (q *ReportQuery) fields() map[string]*string {
	return map[string]*string{"route": &q.Route, "since": &q.Since, "until": &q.Until, "month": &q.Month}
}

// ParseReportQuery is search.ParsePage for a report.
func ParseReportQuery(query url.Values) (q ReportQuery, err error) {
	return q, search.ParseFields(query, q.fields())
}

// Values returns what ParseReportQuery reads.
func (q ReportQuery) Values() url.Values { return search.ValuesOf(q.fields()) }

func (q ReportQuery) period() (since, until time.Time, err error) {
	now := time.Now().UTC()
	if q.Month != "" {
		if since, err = time.Parse(MonthLayout, q.Month); err != nil || q.Since+q.Until != "" {
			return since, until, problem.BadRequest("month: write one such as 2030-01, and leave out since and until")
		}
		return since, since.AddDate(0, 1, 0), nil
	}
	if since, until, err = q.Period(now); err != nil {
		return since, until, err
	}
	if until = cmp.Or(until, now.Add(time.Millisecond)); since.IsZero() {
		last := until.Add(-time.Nanosecond).UTC()
		since = time.Date(last.Year(), last.Month(), 1, 0, 0, 0, 0, time.UTC)
	}
	if !since.Before(until) {
		err = problem.BadRequest("the period is empty, since it doesn't begin before its end")
	}
	return since, until, err
}

// Report sums the totals of the routes that are configured, or that have had events in the period.
func Report(ctx context.Context, e *engine.Desk, q ReportQuery) (report.Report, error) {
	since, until, err := q.period()
	if err != nil {
		return report.Report{}, err
	}
	names, err := selectRoutes(ctx, e, q.Filter)
	if err != nil {
		return report.Report{}, err
	}
	e.FlushTotals()
	r, err := report.Read(ctx, e.Store, names, since, until)
	r.Routes = slices.DeleteFunc(r.Routes, func(row report.Row) bool {
		return q.Route == "" && e.Routes[row.Name] == nil && row.Counts == report.Counts{}
	})
	return r, err
}

func (a api) report(r *http.Request) (report.Report, error) {
	q, err := parseQuery(r, ParseReportQuery)
	if err != nil {
		return report.Report{}, err
	}
	return Report(r.Context(), a.desk, q)
}

// HistoryGaps is the answer to GET /history.
type HistoryGaps struct {
	// Warnings has one for each route of which events that a filter selects may have left the history.
	Warnings []string `json:"warnings"`
}

func (a api) historyGaps(r *http.Request) (HistoryGaps, error) {
	ctx, gaps := r.Context(), HistoryGaps{Warnings: []string{}}
	page, err := parseQuery(r, search.ParsePage)
	if err != nil || !page.SelectsFinished() {
		return gaps, err
	}
	since, _, _ := page.Period(time.Now()) // ParsePage has checked it
	names, err := selectRoutes(ctx, a.desk, page.Filter)
	if err != nil {
		return gaps, err
	}
	a.desk.FlushTotals()
	totals, err := report.Read(ctx, a.desk.Store, names, since, time.Now())
	for _, row := range totals.Routes {
		var warning string
		if err == nil {
			warning, err = historyGap(ctx, a.desk, row, since)
		}
		if warning != "" {
			gaps.Warnings = append(gaps.Warnings, warning)
		}
	}
	return gaps, err
}

// historyGap takes a route's totals since a time. The oldest events leave first, so one that is still there from before then shows that all are.
func historyGap(ctx context.Context, e *engine.Desk, totals report.Row, since time.Time) (string, error) {
	stats, err := e.Store.Stats(ctx, totals.Name)
	kept := stats.States[event.Delivered] + stats.States[event.Discarded]
	if err != nil || kept < e.Routes.OrDefault(totals.Name).Limits.History && totals.Delivered <= stats.States[event.Delivered] {
		return "", err
	}
	if !since.IsZero() {
		older, err := e.Store.List(ctx, store.Query{Route: totals.Name, State: event.Delivered, Before: event.FirstSerial(since), Limit: 1})
		if err != nil || len(older) > 0 && older[0].LastAttempt().Ended().Before(since) {
			return "", err
		}
	}
	return fmt.Sprintf("route %s has only its newest %d finished events, and what has left its history is not included. For whole figures, run: caddy hookguard report", totals.Name, kept), nil
}
