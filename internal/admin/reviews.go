package admin

import (
	"context"
	"net/http"
	"slices"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/triageeval"
	"github.com/hookguard/hookguard/triage"
)

// DecisionList is the answer to GET /decisions.
type DecisionList struct {
	Decisions []event.Review `json:"decisions"`
	Next      *string        `json:"next"`
}

func (a api) decisions(r *http.Request) (DecisionList, error) {
	page, err := parseQuery(r, search.ParseDecisionPage)
	if err != nil {
		return DecisionList{}, err
	}
	reviews, next, err := a.desk.Finder.Decisions(r.Context(), page)
	return DecisionList{Decisions: append([]event.Review{}, reviews...), Next: nullable(next)}, err
}

func fromReviews[T any](e *engine.Desk, derive func([]event.Review) T) func(*http.Request) (T, error) {
	return func(r *http.Request) (T, error) {
		reviews, err := RecentReviews(r.Context(), e)
		return derive(reviews), err
	}
}

// MaxScored is how many of the newest decisions are scored or exported as cases.
const MaxScored = 20_000

// RecentReviews returns up to MaxScored decisions.
func RecentReviews(ctx context.Context, e *engine.Desk) ([]event.Review, error) {
	reviews, _, err := e.Finder.Decisions(ctx, search.DecisionPage{Page: search.Page{Limit: MaxScored}})
	return reviews, err
}

// labelled returns the newest decision that named a category, for each failure that triage saw. It takes them newest first.
func labelled(reviews []event.Review) (newest []event.Review) {
	seen := map[triage.Failure]bool{}
	for _, r := range reviews {
		if r.Category != "" && r.Verdict != nil && !seen[r.Failure] && len(newest) < triageeval.MaxCases {
			seen[r.Failure], newest = true, append(newest, r)
		}
	}
	return newest
}

// Cases returns the failures that people labelled, each once, with its newest label.
func Cases(reviews []event.Review) []triageeval.Case {
	cases := []triageeval.Case{}
	for _, r := range labelled(reviews) {
		cases = append(cases, triageeval.Case{Failure: r.Failure, Label: r.Category})
	}
	return cases
}

// NoCases says why there may be none.
const NoCases = "There are no cases to export. A case is a dead letter with a verdict that a person has replayed or discarded, and said what its failure really was."

// Accuracy says how often triage agreed with people.
type Accuracy struct {
	Decisions int `json:"decisions"`
	// Cases counts those of the export, and Overall the ones of them that have a valid verdict.
	Cases        int     `json:"cases"`
	Overall      Score   `json:"overall"`
	ByCategory   []Score `json:"by_category"`
	ByConfidence []Score `json:"by_confidence"`
}

// Score counts one group of verdicts.
type Score struct {
	Group    string `json:"group"`
	Labelled int    `json:"labelled"`
	Right    int    `json:"right"`
}

// Percent is the share that was right.
func (s Score) Percent() float64 { return 100 * (float64(s.Right) / float64(max(s.Labelled, 1))) }

var untriaged = triage.Assess(context.Background(), nil, triage.Failure{})

// Judged reports whether there is a verdict, other than the one that every failure gets without triage.
func Judged(v *triage.Verdict) bool { return v != nil && *v != untriaged }

// ScoreReviews groups verdicts by what triage said, and how sure it was.
func ScoreReviews(reviews []event.Review) Accuracy {
	floors := []float64{0.9, 0.7, 0.5, 0}
	a := Accuracy{
		Decisions: len(reviews), Overall: Score{Group: "all"},
		ByCategory:   []Score{{Group: string(triage.Transient)}, {Group: string(triage.Logic)}, {Group: string(triage.Unknown)}},
		ByConfidence: []Score{{Group: "0.9 to 1"}, {Group: "0.7 to 0.9"}, {Group: "0.5 to 0.7"}, {Group: "below 0.5"}},
	}
	for _, r := range labelled(reviews) {
		v := r.Verdict
		if a.Cases++; v.Invalid || !Judged(v) {
			continue
		}
		category := slices.IndexFunc(a.ByCategory, func(s Score) bool { return s.Group == string(v.Category) })
		band := slices.IndexFunc(floors, func(floor float64) bool { return v.Confidence >= floor })
		for _, s := range []*Score{&a.Overall, &a.ByCategory[category], &a.ByConfidence[band]} {
			s.Labelled++
			if r.Category == v.Category {
				s.Right++
			}
		}
	}
	return a
}
