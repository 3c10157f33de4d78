package admin

import (
	"context"
	"slices"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/triageeval"
	"github.com/hookguard/hookguard/triage"
)

// Reviews returns one page of people's decisions, newest first, and the cursor of the next page or "".
func Reviews(ctx context.Context, e *engine.Engine, p Page) ([]event.Review, string, error) {
	if p.State != "" || p.Cause != "" || p.Key != "" {
		return nil, "", badRequest("state, cause and key don't select decisions: use route, since and until")
	}
	q, err := p.query()
	if err != nil {
		return nil, "", err
	}
	return gather(ctx, e, q, func(r event.Review) string { return r.Serial }, func(q store.Query) ([]event.Review, error) {
		return e.Store.Reviews(ctx, q)
	})
}

// MaxScored is how many of the newest decisions are scored or exported as cases.
const MaxScored = 20_000

// RecentReviews returns up to MaxScored decisions.
func RecentReviews(ctx context.Context, e *engine.Engine) (all []event.Review, _ error) {
	for page := (Page{Limit: MaxLimit}); ; {
		reviews, next, err := Reviews(ctx, e, page)
		all, page.Cursor = append(all, reviews...), next
		if err != nil || next == "" || len(all) >= MaxScored {
			return all, err
		}
	}
}

// Cases returns the failures that people labelled, each once, with its newest label.
func Cases(reviews []event.Review) []triageeval.Case {
	cases, seen := []triageeval.Case{}, map[triage.Failure]bool{}
	for _, r := range reviews {
		if r.Category != "" && r.Verdict != nil && !seen[r.Failure] {
			seen[r.Failure] = true
			cases = append(cases, triageeval.Case{Failure: r.Failure, Label: r.Category})
		}
	}
	return cases
}

// Accuracy says how often triage agreed with people.
type Accuracy struct {
	Decisions int `json:"decisions"`
	// Overall counts the decisions that named a category for a failure with a valid verdict.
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
func (s Score) Percent() int { return 100 * s.Right / max(s.Labelled, 1) }

// ScoreReviews groups verdicts by what triage said, and how sure it was.
func ScoreReviews(reviews []event.Review) Accuracy {
	untriaged := triage.Assess(context.Background(), nil, triage.Failure{})
	floors := []float64{0.9, 0.7, 0.5, 0}
	a := Accuracy{
		Decisions: len(reviews), Overall: Score{Group: "all"},
		ByCategory:   []Score{{Group: string(triage.Transient)}, {Group: string(triage.Logic)}, {Group: string(triage.Unknown)}},
		ByConfidence: []Score{{Group: "0.9 to 1"}, {Group: "0.7 to 0.9"}, {Group: "0.5 to 0.7"}, {Group: "below 0.5"}},
	}
	for _, r := range reviews {
		v := r.Verdict
		if r.Category == "" || v == nil || v.Invalid || *v == untriaged {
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
