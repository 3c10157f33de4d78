package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/search"
)

const (
	sampleSize = 5
	// maxGroups keeps the page small where every error is unlike the next.
	maxGroups = 50
)

// group is the events of one route that wait for a person for one reason.
type group struct {
	search.Page
	// Failure is nil for events that wait for approval.
	Failure *search.ErrorGroup
	Count   int64
	Rows    []row
}

type reviewPage struct {
	Groups []group
	// Ungrouped counts the dead letters that are in none of them.
	Ungrouped int64
	rights
}

func errorPage(g *search.ErrorGroup) search.Page {
	return search.Page{Filter: search.Filter{Route: g.Route, State: event.Dead, Error: g.Name}}
}

func (v visit) review(url.Values) error {
	routes, err := admin.Stats(v.ctx, v.desk)
	if err != nil {
		return err
	}
	page := reviewPage{rights: v.rights()}
	for _, r := range routes {
		if count := r.States[event.Held]; count > 0 {
			held := search.Filter{Route: r.Name, State: event.Held}
			found, err := v.desk.Finder.Events(v.ctx, search.Page{Filter: held, Limit: sampleSize})
			if err != nil {
				return err
			}
			page.Groups = append(page.Groups, group{Page: search.Page{Filter: held}, Count: count, Rows: v.rowsOf(found.Events)})
		}
		dead, err := v.desk.Finder.Errors(v.ctx, search.Filter{Route: r.Name}, search.MaxGrouped)
		if err != nil {
			return err
		}
		left := r.States[event.Dead]
		for _, g := range dead.Groups[:min(len(dead.Groups), maxGroups)] {
			page.Groups, left = append(page.Groups, group{Page: errorPage(g), Failure: g, Count: int64(g.Count), Rows: v.rowsOf(g.Newest)}), left-int64(g.Count)
		}
		if dead.Partial || len(dead.Groups) > maxGroups {
			page.Ungrouped += max(left, 0)
		}
	}
	slices.SortStableFunc(page.Groups, func(a, b group) int { return cmp.Compare(b.Count, a.Count) })
	render(v, http.StatusOK, "review", "Review", page)
	return nil
}
