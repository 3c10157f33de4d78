package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/retrypolicy"
)

var (
	//go:embed pages/*.html
	pageFiles embed.FS
	//go:embed console.css
	style string
	//go:embed console.js
	script string

	contentPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
		sourceHash(style), sourceHash(script))
	pages = parsePages("overview", "events", "event", "review", "confirm", "result", "triage", "error")
)

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func parsePages(names ...string) map[string]*template.Template {
	functions := template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style) },
		"script":  func() template.JS { return template.JS(script) },
		"visible": redact.Visible,
		"short":   func(text string) string { return redact.Visible(redact.Cut(text, 120)) },
		"number":  humanize.Comma,
		"ago":     humanize.Time,
		"iso":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"rounded": func(d time.Duration) string { return d.Round(time.Second).String() },
		"what": func(cause retrypolicy.Cause) string {
			what, _ := deadletter.Explain(cause)
			return strings.Replace(strings.ToUpper(what[:min(1, len(what))])+what[min(1, len(what)):], "N8n", "n8n", 1)
		},
		"hint": func(cause retrypolicy.Cause) string {
			_, hint := deadletter.Explain(cause)
			return hint
		},
		"link": link,
	}
	parsed := map[string]*template.Template{}
	for _, name := range names {
		parsed[name] = template.Must(template.New("layout.html").Funcs(functions).ParseFS(pageFiles, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	}
	return parsed
}

// link returns the address of a view of a page of events, with more names and values in pairs.
func link(view string, page admin.Page, more ...string) template.URL {
	query := url.Values{"view": {view}}
	for name, values := range page.Values() {
		query[name] = values
	}
	for i := 0; i+1 < len(more); i += 2 {
		query.Set(more[i], more[i+1])
	}
	return template.URL("?" + query.Encode())
}
