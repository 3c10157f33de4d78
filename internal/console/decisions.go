package console

import (
	"cmp"
	"encoding/json"
	"html/template"
	"net/url"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/search"
)

type decisionsPage struct {
	search.DecisionPage
	form
	Accuracy admin.Accuracy
	Rows     []event.Review
	// Older is the address of the next page, or "".
	Older   template.URL
	Actions []event.Action
	Judged  bool
	NoCases string
}

func (v visit) decisions(query url.Values) error {
	asked, problem := search.ParseDecisionPage(query)
	form, status, err := v.filterForm(problem)
	if err != nil {
		return err
	}
	recent, err := admin.RecentReviews(v.ctx, v.desk)
	if err != nil {
		return err
	}
	page := decisionsPage{DecisionPage: asked, form: form, Accuracy: admin.ScoreReviews(recent), Actions: event.Recorded, Judged: v.desk.Judge != nil, NoCases: admin.NoCases}
	if problem == nil {
		asked.Limit = cmp.Or(asked.Limit, pageSize)
		if page.Rows, asked.Cursor, err = v.desk.Finder.Decisions(v.ctx, asked); err != nil {
			return err
		}
		if asked.Cursor != "" {
			page.Older = address("triage", asked.Values())
		}
	}
	render(v, status, "triage", "Decisions", page)
	return nil
}

func (v visit) cases(url.Values) error {
	reviews, err := admin.RecentReviews(v.ctx, v.desk)
	if err != nil {
		return err
	}
	cases := admin.Cases(reviews)
	if len(cases) == 0 {
		return operator.RefusedError(admin.NoCases)
	}
	v.w.Header().Set("Content-Type", "application/jsonl")
	v.w.Header().Set("Content-Disposition", `attachment; filename="cases.jsonl"`)
	for _, c := range cases {
		_ = json.NewEncoder(v.w).Encode(c) // fails only if the browser has left
	}
	return nil
}
