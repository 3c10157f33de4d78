package event

import (
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/redact"
)

var (
	// particular matches what was masked, a day's or a month's name, an id with a prefix, and any word with a digit.
	particular = regexp.MustCompile(regexp.QuoteMeta(redact.Mask) +
		`|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b|\b[a-z]{2,6}_[a-z]*[A-Z]\w*|[\w-]*\d[\w-]*`)
	// quotedStatus is a number that tells one fault from another.
	quotedStatus = regexp.MustCompile(`(?i)\b(?:status(?:[ _]?code)?|http)[\s":=]*([1-5]\d\d)\b`)
	particulars  = regexp.MustCompile(`#([ ,.:+/-]*#)+`)
)

// ErrorGroup names the events that have failed alike: in one workflow and node or with one status, and with one
// message once its ids, numbers and times are taken out. It is "" for an event that shows no failure.
func (e *Event) ErrorGroup() string {
	f := e.Failure()
	if e.State == Delivered || e.State == Running || e.BodyGone() || f.Error == "" && !e.State.Failed() {
		return ""
	}
	if f.Error == "" {
		f.Error = string(e.Cause)
	}
	if quoted := quotedStatus.FindStringSubmatch(f.Error); quoted != nil {
		f.Status += " " + quoted[1]
	}
	message := particulars.ReplaceAllString(particular.ReplaceAllString(f.Error, "#"), "#")
	sum := idempotency.Sum(e.Progress.Run.Fault.Workflow, f.Node, f.Status, strings.TrimSpace(message))
	return hex.EncodeToString(sum[:5])
}
