package triage

import (
	"errors"
	"fmt"
	"time"
)

// Gate decides whether a verdict earns a failure another try. It is all that a
// verdict can do, so an error text that talks a model round gains little.
type Gate struct {
	MinConfidence float64
	// Delays has one entry for each extra retry that a failure may get.
	Delays []time.Duration
}

// DefaultGate asks for a confidence of 0.7, and grants retries after 30 and 120 seconds.
func DefaultGate() Gate {
	return Gate{MinConfidence: 0.7, Delays: []time.Duration{30 * time.Second, 2 * time.Minute}}
}

// Refusals that a caller may want to word itself.
var (
	ErrNotRetrySafe = errors.New("it is not retry-safe")
	ErrBudgetSpent  = errors.New("the retry budget is used up")
)

// Grant returns the wait before the next retry of a failure that has had the
// given number of extra retries, or the reason why it gets none.
func (g Gate) Grant(v Verdict, retrySafe bool, retries int) (time.Duration, error) {
	switch {
	case v.Category != Transient:
		return 0, fmt.Errorf("the verdict is %s", v.Category)
	case v.Confidence < g.MinConfidence:
		return 0, fmt.Errorf("confidence %v is below %v", v.Confidence, g.MinConfidence)
	case !retrySafe:
		return 0, ErrNotRetrySafe
	case retries >= len(g.Delays):
		return 0, ErrBudgetSpent
	}
	return g.Delays[retries], nil
}
