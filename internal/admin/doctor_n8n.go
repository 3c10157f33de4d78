package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/n8naudit"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
)

func (c *Checkup) checkN8n(ctx context.Context, e *engine.Desk) {
	for _, spot := range e.Runs.BlindSpots() {
		c.warn("route "+spot.Route, spot.What, spot.Fix)
	}
	if e.N8n == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, 2*store.Timeout)
	defer cancel()
	err := e.Runs.N8n.Check(limited)
	fix := "Check that n8n is up, and the URL and api_path of the n8n option."
	if errors.Is(err, n8n.ErrKeyRefused) {
		fix = "Create a key with the scopes execution:list, execution:read, execution:retry, workflow:list and workflow:read."
	} else if errors.Is(err, n8n.ErrTooOld) {
		fix = "Upgrade n8n to " + n8n.OldestVersion + " or later, or remove the n8n option."
	}
	if c.add("n8n API", "the key may list, read and retry executions", fix, err); err == nil && e.GuardOf != nil {
		c.auditWorkflows(ctx, e)
	}
}

func (c *Checkup) auditWorkflows(ctx context.Context, e *engine.Desk) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	workflows, err := e.Runs.N8n.PublishedWorkflows(ctx)
	if err != nil {
		c.warn("workflows", "were not audited: "+err.Error(), "Give the key the scope workflow:list.")
		return
	}
	for _, id := range slices.Concat(e.Watch, slices.Sorted(maps.Keys(e.SafeWorkflows))) {
		if id != n8nrun.WatchAll && !slices.ContainsFunc(workflows, func(w n8n.Workflow) bool { return w.ID == id }) {
			c.warn("n8n option", fmt.Sprintf("names %q, which is the id of no published workflow that the key can see", id), "Copy the id from the end of the workflow's URL.")
		}
	}
	findings := n8naudit.Audit{
		GuardOf: e.GuardOf, Follows: e.Runs.Follows,
		LastHeaders: func(r *route.Route, path string) http.Header {
			delivered, _ := e.Store.List(ctx, store.Query{Route: r.Name, State: event.Delivered, Limit: search.MaxLimit}) // the store has a check of its own
			for _, ev := range delivered {
				if sentTo, _, _ := strings.Cut(ev.Request.URI, "?"); sentTo == path {
					return ev.Request.Header
				}
			}
			return nil
		},
	}.Findings(workflows)
	if len(findings) == 0 {
		c.add("workflows", fmt.Sprintf("nothing is wrong with the %d published ones that the key can see", len(workflows)), "", nil)
	}
	for _, f := range findings {
		c.warn("workflow "+f.Workflow, f.What, f.Fix)
	}
}
