// Package triage judges whether a failure is worth another try or needs a person.
package triage

import "context"

// Category is the kind of a failure.
type Category string

const (
	// Transient failures pass by themselves.
	Transient Category = "TRANSIENT"
	// Logic failures last until someone changes a workflow, its data or its credentials.
	Logic Category = "LOGIC"
	// Unknown is for failures that could not be judged.
	Unknown Category = "UNKNOWN"
)

// Verdict is the judgement of one failure.
type Verdict struct {
	Category Category `json:"category"`
	// Confidence runs from 0 to 1.
	Confidence float64 `json:"confidence"`
	Reason     string  `json:"reason"`
}

// Failure is all that a Judge is told. It must hold no event body or credential.
type Failure struct {
	// Source is the route or workflow that failed.
	Source string `json:"source"`
	Node   string `json:"node,omitzero"`
	// Status is an HTTP status, or a code such as ECONNRESET.
	Status string `json:"status,omitzero"`
	Error  string `json:"error"`
}

// Judge gives verdicts.
type Judge interface {
	Judge(ctx context.Context, f Failure) (Verdict, error)
}

// Assess always returns a verdict: Unknown at 0, with the reason, if the judge
// is nil or fails.
func Assess(ctx context.Context, judge Judge, f Failure) Verdict {
	if judge == nil {
		return Verdict{Category: Unknown, Reason: "no triage is configured"}
	}
	verdict, err := judge.Judge(ctx, f)
	if err != nil {
		return Verdict{Category: Unknown, Reason: err.Error()}
	}
	return verdict
}
