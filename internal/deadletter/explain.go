package deadletter

import (
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/retrypolicy"
)

// explanations completes "Route x: ..." for each cause, and says what to do about it.
var explanations = map[retrypolicy.Cause]struct{ what, hint string }{
	retrypolicy.CauseExhausted:   {"every attempt failed", "The event shows its path, its body and each answer. Fix the cause, then replay it."},
	retrypolicy.CauseMayHaveRun:  {"an attempt may have run", "Check how far it got before you replay it."},
	retrypolicy.CauseRejected:    {"the upstream rejected an event", "Its status says why: often a credential, a redirect or the body's form."},
	retrypolicy.CauseUnrouted:    {"n8n has no webhook at an event's path", "Publish the workflow, or correct the sender's URL. If the webhook has a new path, amend the event's, then replay it."},
	retrypolicy.CauseUnavailable: {what: "the upstream was down for longer than max_age"},
	retrypolicy.CauseThrottled:   {what: "the upstream throttled for longer than max_age"},
	retrypolicy.CauseInterrupted: {"a run was cut off", "It can't be resumed. Check how far it got: a replay of a webhook's event runs the whole workflow again."},
	event.CauseWorkflowFailed:    {"an execution failed", "An error that a retry would only repeat, such as a TypeError or a 401, is not retried. Fix the workflow or its credential, then replay it."},
	event.CauseConflict: {"an event came with a known key and another body, and was not delivered",
		"If every event has this key, the sender is passing n8n's own webhookId, which names the Webhook node and not the event: " +
			"point the route's key at the sender's event id, then replay."},
	event.CauseCorrupt: {"a stored event is damaged",
		"Check the store's disk. If the request or body is damaged, it can only be discarded. " +
			"Otherwise check whether it has run, then replay or discard it."},
}

// Explain says in words what a cause means, and what to do about it.
func Explain(cause retrypolicy.Cause) (what, hint string) {
	return explanations[cause].what, explanations[cause].hint
}

// consoleLink returns the address of a page of the console, or "" if it has none.
func consoleLink(consoleURL, query string) string {
	if consoleURL == "" {
		return ""
	}
	return consoleURL + "?" + query
}
