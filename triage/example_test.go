package triage_test

import (
	"context"
	"fmt"

	"github.com/hookguard/hookguard/triage"
)

func ExampleAssess() {
	verdict := triage.Assess(context.Background(), nil, triage.Failure{Source: "orders", Status: "529", Error: "Overloaded"})
	fmt.Println(verdict.Category, verdict.Confidence, verdict.Reason)
	// Output: UNKNOWN 0 no triage is configured
}
