// Package n8naudit holds n8n's published workflows against the routes in front of them.
package n8naudit

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/route"
)

// Guard is the route that a request reaches.
type Guard struct {
	Route *route.Route
	// Methods are those that it guards, and ScopeHeaders the headers that confine its keys.
	Methods, ScopeHeaders []string
	GuardsChat            bool
	// Verifies means that its provider refuses every caller without a secret.
	Verifies bool
}

// GuardOf returns nil for a request that reaches no route.
type GuardOf func(method, path string) *Guard

// Finding is something wrong with a workflow.
type Finding struct{ Workflow, What, Fix string }

// Audit is one look at the workflows.
type Audit struct {
	GuardOf GuardOf
	// Follows reports whether a route's runs are followed to their ends.
	Follows func(*route.Route) bool
	// LastHeaders returns those of a request to a path that n8n has lately accepted, or nil.
	LastHeaders func(r *route.Route, path string) http.Header
}

// signatureAges is how old a signature may be before these triggers refuse the request.
var signatureAges = map[string]time.Duration{
	"stripeTrigger": 5 * time.Minute, "slackTrigger": 5 * time.Minute, "calendlyTrigger": 5 * time.Minute,
	"webflowTrigger": 5 * time.Minute, "customerIoTrigger": 5 * time.Minute, "linearTrigger": time.Minute,
}

// Findings returns them in the order of the workflows.
func (a Audit) Findings(workflows []n8n.Workflow) (all []Finding) {
	for _, w := range workflows {
		found := func(what, fix string) { all = append(all, Finding{fmt.Sprintf("%s (%s)", w.Name, w.ID), what, fix}) }
		if w.DropsFailures {
			found("doesn't save failed executions, so a failed run looks like a good one, and can't be resumed",
				`In the workflow's settings, set "Save failed production executions" to Save.`)
		}
		for _, hook := range w.Hooks {
			a.checkHook(hook, found)
		}
	}
	return all
}

func (a Audit) checkHook(hook n8n.Hook, found func(what, fix string)) {
	var guard *Guard
	for _, method := range hook.Methods {
		g, reads := a.GuardOf(method, hook.Path), method == http.MethodGet || method == http.MethodHead
		switch {
		case g != nil && slices.Contains(g.Methods, method):
			guard = g
		case hook.Streams, reads:
			// It is right to leave those alone.
		case g != nil:
			found(fmt.Sprintf("%s %s is not guarded, as route %s leaves out that method", method, hook.Path, g.Route.Name), "Add it to the route's methods.")
		default:
			found(fmt.Sprintf("no route guards %s %s", method, hook.Path), "Add a hookguard directive that matches the path, or widen a route's matcher.")
		}
	}
	if guard == nil {
		return
	}
	name := guard.Route.Name
	if hook.Type == "chatTrigger" {
		if guard.GuardsChat {
			found(fmt.Sprintf("%s is a person's chat, and route %s answers it with an acknowledgement if the agent is slower than wait", hook.Path, name),
				"Write chat pass in the route.")
		}
		return
	}
	if hook.Streams && (guard.Route.NoStreams || guard.Route.Wait == 0 || guard.Route.Classifier.SuccessBody != nil) {
		found(fmt.Sprintf("%s answers piece by piece, and route %s holds that answer back, or acknowledges in its place", hook.Path, name),
			"Give the path a route without wait 0, ack_body, a success body or a vendor's preset.")
	}
	if hook.Early && !a.Follows(guard.Route) {
		found(fmt.Sprintf("%s answers before its run has ended, and route %s doesn't follow runs, so a failure counts as delivered", hook.Path, name),
			`Remove follow off and resume off from the route, or have the trigger respond "When Last Node Finishes".`)
	}
	if hook.HeaderAuth && !guard.Verifies {
		a.checkScope(hook, guard, found)
	}
	// A provider with its secret signs a late delivery afresh, but Linear's time is in the body.
	if age, refuses := signatureAges[hook.Type]; refuses && (guard.Route.Prepare == nil || hook.Type == "linearTrigger") {
		found(fmt.Sprintf("node %s refuses a delivery whose signature is over %d s old, so an event that waits for longer becomes a dead letter that no replay can deliver", hook.Node, int(age.Seconds())),
			"Give the path a route whose provider has the trigger's secret, so that it is signed afresh. For Linear, or a secret that n8n doesn't show, use a Webhook node behind that provider.")
	}
}

// checkScope goes by what senders send, since n8n's API doesn't tell a credential's header.
func (a Audit) checkScope(hook n8n.Hook, guard *Guard, found func(what, fix string)) {
	const fix = "Have the route check that header with provider token, or add scope header:<the credential's header>. Otherwise a caller without the secret can take a key, or read a stored reply."
	sent := a.LastHeaders(guard.Route, hook.Path)
	switch {
	case slices.ContainsFunc(guard.ScopeHeaders, func(name string) bool { return sent.Get(name) != "" }):
	case sent != nil || len(guard.ScopeHeaders) == 0:
		found(fmt.Sprintf("%s uses Header Auth, whose header is missing from the scope of route %s", hook.Path, guard.Route.Name), fix)
	case len(guard.ScopeHeaders) == 1 && strings.EqualFold(guard.ScopeHeaders[0], "Authorization"):
		found(fmt.Sprintf("%s uses Header Auth, whose header is missing from the scope of route %s unless it is Authorization", hook.Path, guard.Route.Name), fix)
	}
}
