package search

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
)

// DecisionPage selects people's decisions. Of a Page's filter it takes Route, Key, and Since and Until, which bound the time of the decision.
type DecisionPage struct {
	Page
	Action event.Action
	Who    string
}

func (p *DecisionPage) fields() map[string]*string {
	fields := p.Page.fields()
	fields["action"], fields["who"] = (*string)(&p.Action), &p.Who
	return fields
}

// ParseDecisionPage is ParsePage for decisions.
func ParseDecisionPage(query url.Values) (p DecisionPage, err error) {
	if p.Limit, err = parsePageFields(query, p.fields()); err == nil {
		_, err = p.selection()
	}
	return p, err
}

// Values returns what ParseDecisionPage reads.
func (p DecisionPage) Values() url.Values { return pageValues(p.fields(), p.Limit) }

func (p DecisionPage) selection() (selection, error) {
	switch {
	case p.Filter != Filter{Route: p.Route, Key: p.Key, Since: p.Since, Until: p.Until}:
		return selection{}, problem.BadRequest("decisions are selected only by route, key, action, who, since and until")
	case p.Action != "" && !slices.Contains(event.Recorded, p.Action):
		return selection{}, problem.BadRequest("action: %q is not one of %v", p.Action, event.Recorded)
	}
	return p.Page.selection()
}

// keeps takes an event's id for a key too.
func (p DecisionPage) keeps(r event.Review) bool {
	key := strings.TrimSpace(p.Key)
	return (p.Action == "" || r.Action == p.Action) && (p.Who == "" || strings.EqualFold(r.Who, strings.TrimSpace(p.Who))) &&
		(p.Key == "" || r.Key == p.Key || key != "" && (r.Key == key || string(r.EventID) == key))
}

// Decisions returns one page, newest first, and the cursor of the next or "".
func (f *Finder) Decisions(ctx context.Context, p DecisionPage) (found []event.Review, next string, _ error) {
	s, err := p.selection()
	if err != nil {
		return nil, "", err
	}
	routes, err := f.routesOf(ctx, p.Route)
	if err != nil {
		return nil, "", err
	}
	reviews := merger[event.Review]{
		serial: func(r event.Review) string { return r.Serial },
		read: func(ctx context.Context, q *store.Query) ([]event.Review, bool, error) {
			page, err := f.Store.Reviews(ctx, *q)
			for i := range page {
				page[i].Route = q.Route
			}
			return page, len(page) < q.Limit, err
		},
	}
	reviews.add(store.Query{From: s.query.From, Before: s.query.Before, Limit: min(max(s.query.Limit+1, scanPage), MaxLimit)}, routes)
	for {
		r, ok, err := reviews.take(ctx)
		switch {
		case !ok:
			return found, "", err
		case !p.keeps(r):
		case len(found) == s.query.Limit:
			return found, cursorAt(found[len(found)-1].Serial, s.asOf), nil
		default:
			found = append(found, r)
		}
	}
}
