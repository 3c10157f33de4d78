package triage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Rule gives a category to the failures that match. It has either Status or Error.
type Rule struct {
	Category Category
	// Status lists statuses such as 529, classes such as 5xx, and codes such as ECONNRESET.
	Status []string
	// Error is a regular expression for any part of the error text.
	Error string
}

// NewRules returns a Judge that needs no model. It tries the custom rules in
// order, then the built-in ones, and the first that matches decides. A custom
// rule's confidence is 1, or 0 if its category is Unknown.
func NewRules(custom ...Rule) (Judge, error) {
	var all rules
	for i, r := range custom {
		compiled, err := r.compile(fmt.Sprintf("custom rule %d matches", i+1))
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		all = append(all, compiled)
	}
	return append(all, builtIn...), nil
}

var statusSyntax = regexp.MustCompile(`^([1-5](\d\d|xx)|[A-Za-z][\w.-]*)$`)

func (r Rule) compile(reason string) (rule, error) {
	compiled := rule{verdict: Verdict{Category: r.Category, Confidence: 1, Reason: reason}, statuses: r.Status}
	if r.Category == Unknown {
		compiled.verdict.Confidence = 0
	}
	if err := compiled.verdict.check(); err != nil {
		return rule{}, err
	}
	if (len(r.Status) == 0) == (r.Error == "") {
		return rule{}, errors.New("give either statuses or an error pattern")
	}
	for _, status := range r.Status {
		if !statusSyntax.MatchString(status) {
			return rule{}, fmt.Errorf("%q is not a status such as 529, a class such as 5xx or a code such as ECONNRESET", status)
		}
	}
	var err error
	if r.Error != "" {
		compiled.text, err = regexp.Compile(r.Error)
	}
	return compiled, err
}

// rule matches by either its statuses or its text.
type rule struct {
	verdict  Verdict
	statuses []string
	text     *regexp.Regexp
}

func (r rule) matches(status, text string) bool {
	return r.text != nil && r.text.MatchString(text) || slices.ContainsFunc(r.statuses, func(want string) bool {
		return strings.EqualFold(want, status) || len(status) == 3 && want == status[:1]+"xx"
	})
}

type rules []rule

// quotedStatus finds the status of a failure that has it only in its text, as a Code node's has.
var quotedStatus = regexp.MustCompile(`(?i)\b(?:status(?: code)?|http)\W{1,3}([45]\d\d)\b`)

func (all rules) Judge(_ context.Context, f Failure) (Verdict, error) {
	status := f.Status
	if quoted := quotedStatus.FindStringSubmatch(f.Error); quoted != nil {
		status = cmp.Or(status, quoted[1])
	}
	for _, r := range all {
		if r.matches(status, f.Error) {
			return r.verdict, nil
		}
	}
	return Verdict{Category: Unknown, Reason: "neither the status nor the error names a known cause"}, nil
}

func byStatus(category Category, confidence float64, reason, statuses string) rule {
	return rule{verdict: Verdict{Category: category, Confidence: confidence, Reason: reason}, statuses: strings.Fields(statuses)}
}

func byText(category Category, confidence float64, reason, pattern string) rule {
	return rule{verdict: Verdict{Category: category, Confidence: confidence, Reason: reason}, text: regexp.MustCompile("(?i)" + pattern)}
}

// builtIn starts with texts that overrule a status, and ends with those that
// count only where the status says nothing.
var builtIn = rules{
	byText(Logic, 0.9, "a quota or balance is used up",
		`insufficient[_ ](quota|credit|funds|balance)|exceeded your current quota|credit balance|spend(ing)?[_ ]limit|(monthly|daily) (\w+ )?(quota|limit)`),
	byText(Logic, 0.9, "the workflow's code threw an error",
		`\b(Reference|Syntax|Range|Key|Attribute|Name)Error\b|is not (defined|a function|iterable)|cannot (read|set) propert`),
	byText(Logic, 0.85, "a certificate is not accepted", `x509:|self[- ]signed certificate|certificate has expired|unable to verify the first certificate`),
	byText(Transient, 0.85, "the service is limiting the rate of requests", `rate[-_ ]?limit(ed|[-_ ]?(exceeded|reached|error))|too many requests|throttl(ed|ing)`),

	byStatus(Transient, 0.9, "the service is limiting the rate of requests", "429"),
	byStatus(Transient, 0.9, "the service is overloaded or unavailable", "502 503 521 522 523 529"),
	byStatus(Transient, 0.8, "the call timed out", "408 504 524 ETIMEDOUT ESOCKETTIMEDOUT ECONNABORTED"),
	byStatus(Transient, 0.85, "the connection failed", "ECONNRESET ECONNREFUSED EPIPE EHOSTUNREACH ENETUNREACH EAI_AGAIN"),
	byStatus(Transient, 0.75, "the resource is locked or not ready", "423 425"),
	byStatus(Logic, 0.95, "the credentials or their permissions were refused", "401 403 407"),
	byStatus(Logic, 0.85, "what was asked for doesn't exist", "404 410"),
	byStatus(Logic, 0.85, "the service refuses the request as it is", "3xx 4xx 501 505"),
	byStatus(Logic, 0.6, "the host name doesn't resolve", "ENOTFOUND"),

	byText(Logic, 0.85, "the credentials or their permissions were refused",
		`unauthori[sz]ed|forbidden|(permission|access) denied|invalid[_ ](api[_ ]key|token|credentials|grant)|authentication failed`),
	byText(Transient, 0.85, "the service is overloaded or unavailable",
		`overloaded|(service|temporarily) unavailable|bad gateway|too many (connections|clients)|is starting up|is not ready`),
	byText(Transient, 0.85, "the connection failed",
		`connection (was )?(refused|reset|closed|terminated)|socket hang up|broken pipe|no route to host|network is unreachable|\b(ECONNRESET|ECONNREFUSED|EAI_AGAIN|EPIPE)\b|(^|: )(unexpected )?EOF$`),
	byText(Transient, 0.8, "it lost a race for a lock", `deadlock|lock wait timeout|database is locked|could not serialize access`),
	byText(Logic, 0.8, "the data or the workflow's settings are invalid",
		`violates .*constraint|duplicate (key|entry)|does not exist|is required|validation (failed|error)|invalid (json|input|value|parameter)|not valid json|syntax error`),
	byText(Transient, 0.75, "the call timed out", `timed out|within the timeout|i/o timeout|timeout (of \w+ )?exceeded|deadline exceeded|\bETIMEDOUT\b`),
	byText(Logic, 0.6, "the host name doesn't resolve", `no such host|\bENOTFOUND\b`),
}
