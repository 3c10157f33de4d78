package console

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
)

const maxShown = 256 << 10

type eventPage struct {
	row
	Body, ReplyBody                             readable.Excerpt
	Timeline                                    []moment
	CanReplay, CanDiscard, CanApprove, CanErase bool
	Live                                        bool
	// CanAmend has a form shown, which has Editable if CanEdit.
	CanAmend, CanEdit bool
	Editable          string
	FirstBody         readable.Excerpt
	rights
	// Done is the decision that has led to this page, or nil.
	Done *event.Decision
	// AskedAgain means that it had been made before this person's click.
	AskedAgain bool
}

// moment is an attempt or a decision.
type moment struct {
	At       time.Time
	Attempt  *event.Attempt
	Decision *event.Decision
}

func timeline(ev event.View) (moments []moment) {
	for _, d := range ev.Decisions {
		moments = append(moments, moment{At: d.At, Decision: &d})
	}
	for _, a := range ev.Attempts {
		moments = append(moments, moment{At: a.At, Attempt: &a})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.At.Compare(b.At) })
	return moments
}

func (v visit) event(query url.Values) error {
	if query.Has("body") {
		return admin.ServeBody(v.ctx, v.desk, v.w, query.Get("event"), query.Get("body") == "first")
	}
	ev, err := v.desk.Finder.Event(v.ctx, query.Get("event"))
	if err != nil {
		return err
	}
	can := func(action event.Action) bool {
		return v.desk.Operator.Permit(ev, event.Decision{Action: action}, ev.State == event.Delivered) == nil
	}
	shown := admin.Describe(v.ctx, v.desk, ev)
	page := eventPage{
		row: v.row(shown), Body: shown.Request.Readable(maxShown), Timeline: timeline(shown),
		CanReplay: can(event.Replay) && shown.Replay != nil, CanDiscard: can(event.Discard), CanApprove: can(event.Approve),
		CanErase: can(event.Erase) && (!ev.BodyGone() || shown.Reply != nil),
		Live:     ev.State == event.Pending || ev.State == event.Delivering || ev.State == event.Triaging || ev.State == event.Gathered || ev.Busy(),
	}
	if page.rights, page.CanAmend = v.rights(), can(event.Amend); page.CanAmend {
		page.Editable, page.CanEdit = editable(ev)
	}
	if shown.FirstRequest != nil {
		page.FirstBody = shown.FirstRequest.Readable(maxShown)
	}
	if shown.Reply != nil {
		page.ReplyBody = shown.Reply.Readable(maxShown)
	}
	if d := shown.Decision; d != nil && string(d.Action) == query.Get("done") {
		page.Done, page.AskedAgain = d, query.Get("repeated") == "true"
	}
	render(v, http.StatusOK, "event", "Event "+string(ev.ID), page)
	return nil
}
