package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/triage"
)

// submission is a visit that posts a form.
type submission struct{ visit }

// act handles a form. The address names what it is about, and the form what to do.
func (v submission) act() error {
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
var forms = map[string]func(submission) error{
	"compact": submission.compact,
	"pause":   func(v submission) error { return v.setPaused(true) },
	"resume":  func(v submission) error { return v.setPaused(false) },
}

func (v submission) setPaused(paused bool) (err error) {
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

func (v submission) remarks() admin.Remarks {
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

func (v submission) decide(id string, action event.Action) error {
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
	render(v.visit, http.StatusOK, "ended", "Event "+action.Done(), endingPage{Event: v.row(admin.View(v.desk, decided.Event)), Action: action, Repeated: decided.Repeated, rights: v.rights()})
	return nil
}

func (v submission) askFirst(id string, action event.Action) error {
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
	render(v.visit, http.StatusOK, "ending", "Confirm", page)
	return nil
}

func (v submission) compact() error {
	done, err := admin.Compact(context.WithoutCancel(v.ctx), v.desk)
	if err == nil {
		render(v.visit, http.StatusOK, "compacted", "Compacted", done)
	}
	return err
}
