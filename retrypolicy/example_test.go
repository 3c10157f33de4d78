package retrypolicy_test

import (
	"fmt"
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
)

func Example() {
	policy := retrypolicy.Default()
	policy.Jitter = 0
	now := time.Now()
	round := retrypolicy.Round{Since: now}
	for {
		outcome := retrypolicy.Classifier{}.Classify(retrypolicy.Response{Status: 529}, now)
		decision := policy.Decide(&round, outcome, now)
		if !decision.Retry {
			fmt.Println(decision.GiveUp)
			return
		}
		fmt.Println(outcome.Class, decision.Delay)
	}
	// Output:
	// failed 1s
	// failed 2s
	// failed 4s
	// failed 8s
	// attempts_exhausted
}
