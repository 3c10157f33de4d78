// Package console is the web console: pages rendered on the server, with no outside assets.
//
// Every link is only a query string, so the console works under any path.
package console

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/problem"
)

const (
	requestTimeout = 2 * time.Minute
	// maxForm has room for a body of maxShown, percent-encoded.
	maxForm = 7 * maxShown
)

// visit is one request to the console.
type visit struct {
	desk *engine.Desk
	w    http.ResponseWriter
	r    *http.Request
	ctx  context.Context
	user string
}

var crossOrigin = http.NewCrossOriginProtection()

// crossSite lets another site link to the console, as an alert in a chat does, and nothing else.
func crossSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	foreign := site == "cross-site" || site == "same-site"
	return crossOrigin.Check(r) != nil || foreign && r.Header.Get("Sec-Fetch-Mode") != "navigate"
}

// Serve answers a request from the signed-in user, who may be nobody. The desk is that user's, or nil for one who has no access.
// It is all that the pages can reach.
func Serve(e *engine.Desk, w http.ResponseWriter, r *http.Request, user string) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	v := visit{desk: e, w: w, r: r, ctx: ctx, user: user}
	var err error
	switch {
	case user == "":
		problem.Write(w, http.StatusForbidden, "nobody is signed in: put basic_auth or forward_auth in front of hookguard_console")
	case e == nil:
		problem.Write(w, http.StatusForbidden, "you have no access to this console: ask its admin for an access line")
	case crossSite(r):
		problem.Write(w, http.StatusForbidden, "the request came from another site")
	case r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		err = submission{v}.act()
	case r.Method == http.MethodGet, r.Method == http.MethodHead:
		err = v.show()
	default:
		problem.Write(w, http.StatusMethodNotAllowed, "use GET or POST")
	}
	if err != nil {
		status, says := admin.Explain(e.Log, err)
		page := failure{Says: says}
		if status == http.StatusConflict {
			page.Event = r.URL.Query().Get("event")
		}
		render(v, status, "error", http.StatusText(status), page)
	}
}

// rights tell a page which controls to show. They enforce nothing: the desk does.
type rights struct {
	*access.Grant
	// Whole means that the user acts on all routes, and on the store.
	Whole bool
}

func (v visit) rights() rights { return rights{v.desk.Grant, v.desk.Grant.ActsOn(access.Everything)} }

// failure is the error page. Event is one to go back to, or "".
type failure struct{ Says, Event string }

// views are the pages and exports, but for an event's, by the query's view.
var views = map[string]func(visit, url.Values) error{
	"overview": visit.overview, "events": visit.events, "review": visit.review, "confirm": visit.confirm,
	"triage": visit.decisions, "cases": visit.cases, "report": visit.report, "csv": visit.reportCSV,
}

func (v visit) show() error {
	query := v.r.URL.Query()
	if query.Has("event") {
		return v.event(query)
	}
	view := views[cmp.Or(query.Get("view"), "overview")]
	if query.Del("view"); view != nil {
		return view(v, query)
	}
	render(v, http.StatusNotFound, "error", "Not Found", failure{Says: "The console has no such page."})
	return nil
}

// frame is what the layout needs around a page.
type frame[T any] struct {
	Page, Title, User string
	Data              T
}

func render[T any](v visit, status int, page, title string, data T) {
	var html bytes.Buffer
	if err := pages[page].Execute(&html, frame[T]{Page: page, Title: title, User: v.user, Data: data}); err != nil {
		v.desk.Log.Error("can't render a page of the console", zap.Error(err))
		problem.Write(v.w, http.StatusInternalServerError, "the page can't be rendered")
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // fails only if the browser has left
}

// redirect sets Location itself: http.Redirect would resolve it against a path that Caddy may have stripped.
func (v visit) redirect(query url.Values) error {
	v.w.Header().Set("Location", "?"+query.Encode())
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}
