package n8n

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
)

// The statuses of an execution that decide what follows. Any other has ended
// where nobody knows: crashed, canceled or unknown.
const (
	StatusSuccess = "success"
	StatusError   = "error"
)

// Execution is one run of a workflow.
type Execution struct {
	event.Fault
	State     string
	Mode      string
	RetryOf   string
	StartedAt time.Time
	Origin    Origin
}

// Origin is the attempt that started an execution, or the zero value.
type Origin struct {
	Event   event.ID
	Attempt int
}

// Unfinished reports whether the execution may still do something.
func (x Execution) Unfinished() bool {
	return x.State == "new" || x.State == "running" || x.State == "waiting"
}

func parseExecution(object gjson.Result) Execution {
	data := object.Get("data")
	request := triggerItem(data)
	x := Execution{
		Fault: parseFault(data.Get("resultData.error"), privateValues(request)...),
		State: label(object.Get("status")), Mode: label(object.Get("mode")), RetryOf: label(object.Get("retryOf")),
		StartedAt: object.Get("startedAt").Time(),
	}
	x.Execution, x.Workflow = label(object.Get("id")), label(object.Get("workflowId"))
	if data.Exists() {
		x.WorkflowName = label(object.Get("workflowData.name"))
		x.Node = cmp.Or(label(data.Get("resultData.lastNodeExecuted")), x.Node)
	}
	if id, ok := event.ParseID(label(request.Get("headers.hookguard-event-id"))); ok {
		x.Origin = Origin{Event: id, Attempt: int(request.Get("headers.hookguard-attempt").Int())}
	}
	return x
}

// triggerItem returns the request as the Webhook node saw it.
func triggerItem(data gjson.Result) gjson.Result {
	trigger := cmp.Or(gjson.Escape(data.Get("executionData.runtimeData.triggerNode.name").Str), "*")
	// An unfinished or crashed execution has it only on its stack.
	for _, path := range []string{"resultData.runData." + trigger + ".0", "executionData.nodeExecutionStack.0"} {
		// A node that takes several methods has an output for each.
		for _, output := range data.Get(path + ".data.main").Array() {
			if item := output.Get("0.json"); item.Get("headers").Exists() {
				return item
			}
		}
	}
	return gjson.Result{}
}

// privateValues lists the data of a request, incoming or outgoing, that an error must not quote.
func privateValues(request gjson.Result) []string {
	header := http.Header{}
	for name, value := range request.Get("headers").ForEach {
		header.Add(name.Str, value.String())
	}
	values := redact.Credentials(header, "", nil)
	for _, field := range []string{"body", "query", "qs", "form", "formData"} {
		values = append(values, request.Get(field).String())
	}
	return values
}

func parseFault(failure gjson.Result, private ...string) event.Fault {
	var parts []string
	for _, field := range []string{"name", "message", "description"} {
		if text := failure.Get(field).String(); text != "" && !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	if failure.Type == gjson.String {
		parts = []string{failure.Str}
	}
	if len(parts) == 0 && !failure.IsObject() {
		return event.Fault{}
	}
	return event.Fault{
		Node:   label(failure.Get("node.name")),
		Status: label(failure.Get("httpCode")),
		Error:  redact.Text(strings.Join(parts, "; "), append(private, privateValues(failure.Get("context.request"))...)...),
	}
}

// label copies a short name out of a document, which it would otherwise keep in memory.
func label(value gjson.Result) string {
	if value.Type != gjson.String && value.Type != gjson.Number {
		return ""
	}
	return strings.Clone(redact.Line(redact.Cut(value.String(), 128)))
}

var (
	executionID   = regexp.MustCompile(`^[\w-]+$`)
	executionPage = regexp.MustCompile(`^https?://[\w.:/-]{1,300}$`)
)

// ParseReport reads an Error Trigger's payload, in which every field is optional.
func ParseReport(payload []byte) (event.Fault, error) {
	if !json.Valid(payload) || !gjson.ParseBytes(payload).IsObject() {
		return event.Fault{}, errors.New("the body must be the Error Trigger's item, as a JSON object")
	}
	report := gjson.ParseBytes(payload)
	failure := report.Get("execution.error")
	if !failure.Exists() {
		failure = report.Get("trigger.error")
	}
	fault := parseFault(failure)
	fault.Node = cmp.Or(label(report.Get("execution.lastNodeExecuted")), fault.Node)
	fault.Workflow, fault.WorkflowName = label(report.Get("workflow.id")), label(report.Get("workflow.name"))
	if id := label(report.Get("execution.id")); executionID.MatchString(id) {
		fault.Execution = id
	}
	if page := report.Get("execution.url").Str; executionPage.MatchString(page) {
		fault.URL = page
	}
	return fault, nil
}
