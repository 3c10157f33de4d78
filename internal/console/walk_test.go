package console

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"
)

// step is one request that the console offers: a link, or a form with one of its buttons. It has no form for a GET.
type step struct{ query, form string }

func (s step) method() string {
	if s.form == "" {
		return http.MethodGet
	}
	return http.MethodPost
}

func attribute(n *html.Node, name string) (value string, has bool) {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

// typed is what a person types into the fields of a form that acts.
var typed = map[string]string{"headers": "X-New: 1", "body": `{"fixed":1}`, "path": "/webhook/some", "for": "10m", "rate": "5", "note": "noted", "new_path": ""}

// stepsOf returns all that a page leads to, and its template's name.
func stepsOf(t require.TestingT, page string) (steps []step, template string) {
	root, err := html.Parse(strings.NewReader(page))
	require.NoError(t, err)
	for n := range root.Descendants() {
		href, _ := attribute(n, "href")
		switch {
		case n.Type != html.ElementNode:
		case n.Data == "main":
			template, _ = attribute(n, "data-page")
		case n.Data == "a" && strings.HasPrefix(href, "?"):
			steps = append(steps, step{query: href})
		case n.Data == "form":
			steps = append(steps, submissions(n)...)
		}
	}
	return steps, template
}

func submissions(form *html.Node) (steps []step) {
	method, _ := attribute(form, "method")
	action, _ := attribute(form, "action")
	fields, buttons := url.Values{}, []string{}
	for n := range form.Descendants() {
		name, _ := attribute(n, "name")
		value, _ := attribute(n, "value")
		kind, _ := attribute(n, "type")
		_, required := attribute(n, "required")
		switch {
		case n.Data == "button" && name == "action":
			buttons = append(buttons, value)
		case name == "" || kind == "checkbox" && !required:
		case method == "post" && kind != "hidden":
			fields.Set(name, cmp.Or(value, typed[name]))
		default:
			fields.Set(name, value)
		}
	}
	if method != "post" {
		return []step{{query: "?" + fields.Encode()}}
	}
	if len(buttons) == 0 {
		return []step{{action, fields.Encode()}}
	}
	for _, button := range buttons {
		fields.Set("action", button)
		steps = append(steps, step{action, fields.Encode()})
	}
	return steps
}
