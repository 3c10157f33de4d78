package console

import (
	"net/http"
	"net/url"
	"time"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/search"
)

// confirm shows what a bulk action would do, and pins the moment, so that no more than that is done.
func (v visit) confirm(query url.Values) error {
	if query.Get("as_of") == "" {
		query.Set("as_of", search.Now())
	}
	return v.bulk(query, admin.Bulk{DryRun: true}, "confirm")
}

type bulkPage struct {
	search.Page
	*admin.BulkResult
	Action event.Action
	// From and To are the times that Since and Until stand for.
	From, To time.Time
	Rows     []row
	rights
}

func (v visit) bulk(query url.Values, b admin.Bulk, page string) (err error) {
	action := event.Action(query.Get("action"))
	query.Del("action")
	if b.Page, err = search.ParsePage(query); err != nil {
		return err
	}
	result, err := admin.DecideAll(v.ctx, v.desk, action, b)
	if err != nil {
		return err
	}
	shown := bulkPage{Page: b.Page, BulkResult: &result, Action: action, Rows: v.rows(result.Sample), rights: v.rights()}
	// ParsePage has checked both.
	asOf, _ := b.Moment()
	shown.From, shown.To, _ = b.Period(asOf)
	render(v, http.StatusOK, page, "Bulk "+string(action), shown)
	return nil
}
