package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/retrypolicy"
)

var (
	//go:embed pages/*.html
	pageFiles embed.FS
	//go:embed console.css
	style string
	//go:embed console.js
	script string

	contentPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
		sourceHash(style), sourceHash(script))
	pages = parsePages("overview", "events", "event", "review", "confirm", "result", "ending", "ended", "compacted", "triage", "report", "error")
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
		"key":     func(key string) string { return redact.Visible(redact.CutMiddle(key, 120)) },
		"ends":    ends,
		"size":    func(bytes int64) string { return humanize.IBytes(uint64(bytes)) },
		"length":  func(bytes int) string { return humanize.IBytes(uint64(bytes)) },
		"clock":   func(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") },
		// Rounded up, one just under the gate would seem to pass it.
		"confidence":  func(c float64) string { return strconv.FormatFloat(math.Floor(c*100+1e-9)/100, 'f', -1, 64) },
		"eraseLimits": func() string { return admin.EraseLimits },
		"startsOver":  func() string { return admin.StartsOver },
		"seconds": func(s *float64) string {
			return time.Duration(*s * float64(time.Second)).Round(time.Duration(math.Pow10(int(math.Log10(*s*1e9)) - 2))).String()
		},
		"judged":    admin.Judged,
		"errorPage": errorPage,
		"number":    humanize.Comma,
		"ago":       humanize.Time,
		"iso":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"rounded":   func(d time.Duration) string { return d.Round(time.Second).String() },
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

// ends splits a key so that a narrow page can cut its middle, and keep the end by which it differs from the next.
func ends(key string) [2]string {
	const tail = 12
	runes := []rune(redact.Visible(redact.CutMiddle(key, 120)))
	cut := max(len(runes)-tail, 0)
	return [2]string{string(runes[:cut]), string(runes[cut:])}
}

// link returns the address of a view of a page of events, with more names and values in pairs.
func link(view string, page search.Page, more ...string) template.URL {
	query := page.Values()
	for i := 0; i+1 < len(more); i += 2 {
		query.Set(more[i], more[i+1])
	}
	return address(view, query)
}

func address(view string, query url.Values) template.URL {
	query.Set("view", view)
	return template.URL("?" + query.Encode())
}
