package console

import (
	"html/template"
	"net/url"
	"time"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/report"
)

type reportPage struct {
	admin.ReportQuery
	form
	Report report.Report
	Months []string
	CSV    template.URL
}

// monthsOffered are those whose days are all kept.
const monthsOffered = 13

func readReport(v visit, query url.Values) (q admin.ReportQuery, r report.Report, err error) {
	if q, err = admin.ParseReportQuery(query); err == nil {
		r, err = admin.Report(v.ctx, v.desk, q)
	}
	return q, r, err
}

func (v visit) report(query url.Values) error {
	form, status, err := v.filterForm(nil)
	if err != nil {
		return err
	}
	page := reportPage{form: form}
	if page.ReportQuery, page.Report, err = readReport(v, query); err != nil {
		status, page.Problem = admin.Explain(v.desk.Log, err)
	}
	now := time.Now().UTC()
	for back := range monthsOffered {
		page.Months = append(page.Months, time.Date(now.Year(), now.Month()-time.Month(back), 1, 0, 0, 0, 0, time.UTC).Format(admin.MonthLayout))
	}
	page.CSV = address("csv", page.Values())
	render(v, status, "report", "Report", page)
	return nil
}

func (v visit) reportCSV(query url.Values) error {
	_, r, err := readReport(v, query)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="report-`+r.Since.Format(time.DateOnly)+`.csv"`)
	_ = r.WriteCSV(v.w) // fails only if the browser has left
	return nil
}
