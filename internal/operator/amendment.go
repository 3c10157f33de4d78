package operator

import (
	"cmp"
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/jsonpath"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/route"
)

// Amendment is a change to stored requests.
type Amendment struct {
	// Headers are set, or with nil removed.
	Headers map[string]*string
	// Path, as in a URL, is "" to leave it. The query stays.
	Path string
	// Body is nil to leave it.
	Body []byte
}

const (
	maxAmendedHeaders = 32
	maxAmendedText    = 8 << 10
)

// fixedHeaders are about a connection, or are set with each attempt.
var fixedHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Expect", "Te", "Trailer"}

// Check finds what is wrong with it for any event. Its errors quote no value.
func (a Amendment) Check() error {
	switch {
	case len(a.Headers) == 0 && a.Path == "" && a.Body == nil:
		return problem.BadRequest("the amendment changes nothing: give headers, a path or a body")
	case len(a.Headers) > maxAmendedHeaders:
		return problem.BadRequest("headers: an amendment takes up to %d", maxAmendedHeaders)
	}
	seen := map[string]bool{}
	for given, value := range a.Headers {
		name := http.CanonicalHeaderKey(given)
		switch {
		case !httpguts.ValidHeaderFieldName(name) || len(name) > 200:
			return problem.BadRequest("headers: a name takes up to 200 letters, digits and dashes")
		case slices.Contains(fixedHeaders, name) || strings.HasPrefix(name, "Hookguard-"):
			return problem.BadRequest("headers: %s can't be amended", name)
		case seen[name]:
			return problem.BadRequest("headers: %s is given twice", name)
		case value != nil && (!httpguts.ValidHeaderFieldValue(*value) || len(*value) > maxAmendedText):
			return problem.BadRequest("headers: the value of %s must be one line of up to %d bytes", name, maxAmendedText)
		}
		seen[name] = true
	}
	if decoded, err := url.PathUnescape(a.Path); a.Path != "" && (err != nil || !strings.HasPrefix(a.Path, "/") || len(a.Path) > maxAmendedText ||
		strings.ContainsAny(a.Path, "?#* \t\r\n") || decoded != "/" && path.Clean(decoded) != strings.TrimSuffix(decoded, "/")) {
		return problem.BadRequest("path: write the new one whole, as in its URL, such as /webhook/orders, with no query, wildcard or dot segment")
	}
	return nil
}

// names says what is changed, without values.
func (a Amendment) names() (changed []string) {
	for _, name := range slices.Sorted(maps.Keys(a.Headers)) {
		changed = append(changed, "header:"+http.CanonicalHeaderKey(name))
	}
	if a.Path != "" {
		changed = append(changed, "path")
	}
	if a.Body != nil {
		changed = append(changed, "body")
	}
	return changed
}

// applyTo returns an event's request after a checked amendment, and its path.
func (a Amendment) applyTo(r *route.Route, ev *event.Event) (event.Form, event.Path, error) {
	next, to := event.FormOf(ev), event.Path{Digest: ev.Path}
	if next.Header = next.Header.Clone(); a.Body != nil {
		next.Header, next.Body = r.HeaderForNewBody(next.Header), a.Body
	}
	for name, value := range a.Headers {
		if next.Header.Del(name); value != nil {
			next.Header.Set(name, *value)
		}
	}
	if a.Path != "" {
		decoded, _ := url.PathUnescape(a.Path) // Check has seen it
		_, query, _ := strings.Cut(next.URI, "?")
		next.URI, to = (&url.URL{Path: decoded, RawPath: a.Path, RawQuery: query}).RequestURI(), event.PathOf(decoded)
	}
	return next, to, a.checkBody(r, next.Header)
}

func (a Amendment) checkBody(r *route.Route, header http.Header) error {
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	switch {
	case a.Body == nil:
	case int64(len(a.Body)) > r.MaxBody:
		return problem.BadRequest("body: it is larger than the route's max_body of %d bytes", r.MaxBody)
	case len(a.Body) > 0 && kind == "application/json" && strings.EqualFold(cmp.Or(params["charset"], "utf-8"), "utf-8") && header.Get("Content-Encoding") == "":
		if err := json.Unmarshal(jsonpath.Trim(a.Body), new(json.RawMessage)); err != nil {
			return problem.BadRequest("body: it is not valid JSON in UTF-8 (%v): correct it, or amend Content-Type too", err)
		}
	}
	return nil
}
