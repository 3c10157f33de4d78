package n8n

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Workflow is a published workflow.
type Workflow struct {
	ID, Name string
	// DropsFailures means that its own settings keep n8n from saving a failed execution.
	DropsFailures bool
	Hooks         []Hook
}

// Hook is a trigger that listens under /webhook/.
type Hook struct {
	// Type is the node's, less its package, such as stripeTrigger.
	Node, Type string
	Path       string
	Methods    []string
	// Early means that it answers before the workflow has ended, and Streams that it answers a person piece by piece.
	Early, Streams bool
	HeaderAuth     bool
}

// maxWorkflows bounds what is read of them.
const maxWorkflows = 5000

// PublishedWorkflows needs the scope workflow:list.
func (c *Client) PublishedWorkflows(ctx context.Context) (all []Workflow, err error) {
	for cursor := ""; len(all) < maxWorkflows; {
		var page []gjson.Result
		// A page holds all the nodes, so it is kept small.
		if page, cursor, err = c.list(ctx, "/workflows", url.Values{"active": {"true"}, "excludePinnedData": {"true"}, "limit": {"50"}}, cursor); err != nil {
			return nil, err
		}
		for _, object := range page {
			all = append(all, parseWorkflow(object))
		}
		if cursor == "" || len(page) == 0 {
			break
		}
	}
	return all, nil
}

// LacksNode reports whether the workflow, as it is saved now, surely has no node of that name. It needs the scope workflow:read.
func (c *Client) LacksNode(ctx context.Context, workflow, name string) bool {
	object, err := c.call(ctx, http.MethodGet, "/workflows/"+url.PathEscape(workflow)+"?excludePinnedData=true", "")
	names := object.Get("nodes.#.name").Array()
	return err == nil && name != "" && len(names) > 0 && !slices.ContainsFunc(names, func(saved gjson.Result) bool { return label(saved) == name })
}

func parseWorkflow(object gjson.Result) Workflow {
	w := Workflow{ID: label(object.Get("id")), Name: label(object.Get("name")), DropsFailures: object.Get("settings.saveDataErrorExecution").Str == "none"}
	// Since n8n 2, nodes is the draft.
	published := object.Get("activeVersion")
	if !published.IsObject() {
		published = object
	}
	for _, node := range published.Get("nodes").Array() {
		if hook, ok := parseHook(node, published); ok && !node.Get("disabled").Bool() {
			w.Hooks = append(w.Hooks, hook)
		}
	}
	return w
}

func parseHook(node, workflow gjson.Result) (Hook, bool) {
	kind, id, parameters := label(node.Get("type")), label(node.Get("webhookId")), node.Get("parameters")
	h := Hook{Node: label(node.Get("name")), Type: kind[strings.LastIndex(kind, ".")+1:], Methods: []string{http.MethodPost}}
	switch {
	case kind == webhookNode:
		h.Path = cmp.Or(strings.Trim(label(parameters.Get("path")), "/"), id)
		if strings.HasPrefix(h.Path, ":") || strings.Contains(h.Path, "/:") {
			h.Path = id + "/" + h.Path
		}
		mode := cmp.Or(parameters.Get("responseMode").Str, "onReceived")
		h.Early, h.Streams = mode == "onReceived" || mode == "responseNode" && goesOnAfterResponding(workflow), mode == "streaming"
		h.Methods, h.HeaderAuth = methodsOf(parameters), parameters.Get("authentication").Str == "headerAuth"
	case h.Type == "chatTrigger":
		if !parameters.Get("public").Bool() {
			return h, false
		}
		h.Path, h.Streams = id+"/chat", true
	case id != "" && strings.HasSuffix(h.Type, "Trigger") && h.Type != "formTrigger" && h.Type != "mcpTrigger":
		h.Path, h.Early = id+"/webhook", true
	default:
		return h, false
	}
	h.Path = "/webhook/" + h.Path
	return h, true
}

// methodsOf fills in n8n's defaults, which it doesn't store.
func methodsOf(parameters gjson.Result) (methods []string) {
	for _, method := range parameters.Get("httpMethod").Array() {
		methods = append(methods, label(method))
	}
	switch {
	case len(methods) > 0:
		return methods
	case parameters.Get("multipleMethods").Bool():
		return []string{http.MethodGet, http.MethodPost}
	}
	return []string{http.MethodGet}
}

func goesOnAfterResponding(workflow gjson.Result) bool {
	for _, name := range workflow.Get(`nodes.#(type=="n8n-nodes-base.respondToWebhook")#.name`).Array() {
		if workflow.Get("connections." + gjson.Escape(name.Str) + ".main.0.0").Exists() {
			return true
		}
	}
	return false
}
