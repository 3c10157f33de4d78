// Package console is the web console: pages rendered on the server, with no outside assets.
//
// Every link is only a query string, so the console works under any path.
package console

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/problem"
)

const (
	requestTimeout = 2 * time.Minute
	maxForm        = 64 << 10
)

// visit is one request to the console.
type visit struct {
	engine *engine.Engine
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	user   string
}

var crossOrigin = http.NewCrossOriginProtection()

// crossSite lets another site link to the console, as an alert in a chat does, and nothing else.
func crossSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	foreign := site == "cross-site" || site == "same-site"
	return crossOrigin.Check(r) != nil || foreign && r.Header.Get("Sec-Fetch-Mode") != "navigate"
}

// Serve answers a request from the signed-in user, who may be nobody.
func Serve(e *engine.Engine, w http.ResponseWriter, r *http.Request, user string) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	v := visit{engine: e, w: w, r: r, ctx: ctx, user: user}
	var err error
	switch {
	case user == "":
		problem.Write(w, http.StatusForbidden, "nobody is signed in: put basic_auth or forward_auth in front of hookguard_console")
	case crossSite(r):
		problem.Write(w, http.StatusForbidden, "the request came from another site")
	case r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		err = v.act()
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

// failure is the error page. Event is one to go back to, or "".
type failure struct{ Says, Event string }

func (v visit) show() error {
	query := v.r.URL.Query()
	if query.Has("event") {
		return v.event(query)
	}
	view := cmp.Or(query.Get("view"), "overview")
	query.Del("view")
	switch view {
	case "overview":
		return v.overview()
	case "events":
		return v.events(query)
	case "review":
		return v.review()
	case "confirm":
		return v.confirm(query)
	case "triage":
		return v.decisions(query)
	case "cases":
		return v.cases()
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
		v.engine.Log.Error("can't render a page of the console", zap.Error(err))
		problem.Write(v.w, http.StatusInternalServerError, "the page can't be rendered")
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // fails only if the browser has left
}
