package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/triage"
)

// redirect sets Location itself: http.Redirect would resolve it against a path that Caddy may have stripped.
func (v visit) redirect(query url.Values) error {
	v.w.Header().Set("Location", "?"+query.Encode())
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// act handles a form. The address names what it is about, and the form what to do.
func (v visit) act() error {
	if err := v.r.ParseForm(); err != nil {
		return problem.BadRequestError("the form is malformed or too large")
	}
	query, action := v.r.URL.Query(), v.r.PostForm.Get("action")
	switch form := forms[action]; {
	case query.Has("event"):
		return v.decide(query.Get("event"), event.Action(action))
	case form != nil:
		return form(v)
	case query.Get("view") == "confirm":
		query.Del("view")
		changes, err := changesOf(v.r.PostForm)
		if err != nil {
			return err
		}
		return v.bulk(query, admin.Bulk{Remarks: v.remarks(), Changes: changes}, "result")
	}
	return problem.BadRequestError("the form names no action")
}

// forms are the actions that are not on events.
var forms = map[string]func(visit) error{
	"compact": visit.compact,
	"pause":   func(v visit) error { return v.setPaused(true) },
	"resume":  func(v visit) error { return v.setPaused(false) },
}

func (v visit) setPaused(paused bool) (err error) {
	form := v.r.PostForm
	request := admin.PauseRequest{Routes: form["route"], All: form.Has("all")}
	request.Who, request.Note, request.For = v.user, form.Get("note"), strings.TrimSpace(form.Get("for"))
	if form.Has("path") {
		request.Path = new(form.Get("path"))
	}
	if request.Rate, err = admin.ParseRate(strings.TrimSpace(form.Get("rate"))); err == nil {
		_, err = admin.SetPaused(v.ctx, v.desk, request, paused)
	}
	if err != nil {
		return err
	}
	return v.redirect(url.Values{"view": {"overview"}})
}

func (v visit) remarks() admin.Remarks {
	form := v.r.PostForm
	return admin.Remarks{
		Who: v.user, Category: triage.Category(form.Get("category")), Note: form.Get("note"), Version: form.Get("version"),
		Force: form.Has("force"), FromTop: form.Has("from_top") && form.Get("action") == string(event.Replay),
	}
}

// endingPage is about an action on one event that can't be undone.
type endingPage struct {
	Event  row
	Action event.Action
	admin.Remarks
	// Related are the other events that an erasure reaches.
	Related  []row
	Repeated bool
	rights
}

func (v visit) decide(id string, action event.Action) error {
	if action == event.Amend {
		return v.amend(id)
	}
	final := action == event.Discard || action == event.Erase
	if final && !v.r.PostForm.Has("confirmed") {
		return v.askFirst(id, action)
	}
	decided, err := admin.Decide(v.ctx, v.desk, id, action, v.remarks())
	switch {
	case err != nil:
		return err
	case !final:
		return v.redirect(url.Values{"event": {id}, "done": {string(action)}, "repeated": {strconv.FormatBool(decided.Repeated)}})
	}
	// The event may have no page any more.
	render(v, http.StatusOK, "ended", "Event "+action.Done(), endingPage{Event: v.row(admin.View(v.desk, decided.Event)), Action: action, Repeated: decided.Repeated, rights: v.rights()})
	return nil
}

func (v visit) askFirst(id string, action event.Action) error {
	ev, err := v.desk.Finder.Event(v.ctx, id)
	if err != nil {
		return err
	}
	if err := v.desk.Grant.Permit(ev.ID.Route()); err != nil {
		return err
	}
	page := endingPage{Event: v.row(admin.View(v.desk, ev)), Action: action, Remarks: v.remarks()}
	if page.Version = cmp.Or(page.Version, ev.Version()); page.Version != ev.Version() {
		return operator.ErrChanged
	}
	if action == event.Erase {
		family, err := v.desk.Eraser.Family(v.ctx, ev)
		if err != nil {
			return err
		}
		page.Related = v.rowsOf(slices.DeleteFunc(family, func(other *event.Event) bool { return other == ev }))
	}
	render(v, http.StatusOK, "ending", "Confirm", page)
	return nil
}

func (v visit) compact() error {
	done, err := admin.Compact(context.WithoutCancel(v.ctx), v.desk)
	if err == nil {
		render(v, http.StatusOK, "compacted", "Compacted", done)
	}
	return err
}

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
