package intake

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/retrypolicy"
)

const headerAllowOrigin = "Access-Control-Allow-Origin"

// CORS says which web pages may read the answers that hookguard makes itself. The zero value lets all, as n8n does.
type CORS struct {
	Off bool
	// Origins, if set, are the only ones. "*" stands for all.
	Origins []string
}

// allow adds the headers for the request's page, unless another handler has, and reports whether there are any.
func (c CORS) allow(header http.Header, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if c.Off || origin == "" {
		return false
	}
	header.Add("Vary", "Origin")
	if header.Get(headerAllowOrigin) != "" {
		return true
	}
	if len(c.Origins) > 0 && !slices.ContainsFunc(c.Origins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) }) {
		return false
	}
	header.Set(headerAllowOrigin, origin)
	header.Set("Access-Control-Expose-Headers", headerStatus+", "+delivery.HeaderEventID+", Retry-After")
	return true
}

const (
	preflightTimeout = 3 * time.Second
	maxPreflight     = 64 << 10
)

// preflight answers a browser that asks whether it may send an event. It reports false for any other request.
func (h *Handler) preflight(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodOptions || h.CORS.Off || r.Header.Get("Origin") == "" || slices.Contains(h.Methods, r.Method) ||
		!slices.Contains(h.Methods, r.Header.Get("Access-Control-Request-Method")) {
		return false
	}
	header := w.Header()
	if len(h.CORS.Origins) == 0 {
		if h.signs() {
			return false
		}
		// The workflow may allow only some origins.
		if reply := askUpstream(h.Route.Upstream, r); reply != nil {
			addHeader(header, reply.Header)
			w.WriteHeader(reply.Status)
			_, _ = w.Write(reply.Body) // fails only if the sender has left
			return true
		}
	}
	if h.CORS.allow(header, r) {
		header.Set("Access-Control-Allow-Methods", strings.Join(h.Methods, ", "))
		header["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
	}
	h.mark(w, resultHandshake)
	w.WriteHeader(http.StatusNoContent)
	return true
}

// askUpstream returns its answer to a preflight, or nil if it is in a state in which events are stored for later.
func askUpstream(to upstream.Sender, r *http.Request) *event.Reply {
	ctx, cancel := context.WithTimeout(r.Context(), preflightTimeout)
	defer cancel()
	dropConnectionHeaders(r.Header)
	x := to.Send(ctx, snapshot(r.Clone(ctx)), nil, &upstream.Call{Keep: maxPreflight})
	if x.Reply == nil || x.Partial || x.Reply.Status >= http.StatusInternalServerError {
		return nil
	}
	answer := retrypolicy.Response{Status: x.Reply.Status, Header: x.Reply.Header, Body: x.Reply.Body}
	if class := (retrypolicy.Classifier{}).Classify(answer, time.Now()).Class; class == retrypolicy.Unavailable || class == retrypolicy.Unrouted {
		return nil
	}
	return x.Reply
}

// showsAnswer reports whether a browser will show the answer as a page, as after a plain form.
func showsAnswer(r *http.Request) bool {
	return r.Header.Get("Sec-Fetch-Mode") == "navigate" || r.Header.Get("Origin") != "" && strings.HasPrefix(r.Header.Get("Accept"), "text/html")
}
