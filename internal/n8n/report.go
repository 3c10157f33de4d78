package n8n

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/internal/event"
)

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
