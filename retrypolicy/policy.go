package retrypolicy

import (
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Policy says how often and how soon an event is tried again.
type Policy struct {
	// Attempts is how many Failed outcomes exhaust an event.
	Attempts int
	// Base is the first wait. Each later one doubles, up to Cap.
	Base, Cap time.Duration
	// Jitter spreads each wait by this share of it, both ways.
	Jitter float64
	// AtMostOnce forbids resending what may have run.
	AtMostOnce bool
	// MaxAge ends the retries of an event that is Unavailable, Throttled or Running.
	MaxAge time.Duration
	// NotFoundFor ends the retries of an event that is Unrouted.
	NotFoundFor time.Duration
	// Rand returns a number in [0, 1). Nil means math/rand/v2.
	Rand func() float64
}

// Default returns five attempts, 1, 2, 4 and 8 seconds apart, each ±30%.
func Default() Policy {
	return Policy{
		Attempts:    5,
		Base:        time.Second,
		Cap:         30 * time.Second,
		Jitter:      0.3,
		MaxAge:      24 * time.Hour,
		NotFoundFor: 5 * time.Minute,
	}
}

// Round is what a Policy remembers of one event between attempts. Start one
// with Since set to the time the event arrived.
type Round struct {
	Since time.Time `json:"since"`
	// Spent counts Failed outcomes.
	Spent int `json:"spent,omitzero"`
	// Stalls counts the outcomes since the last Failed one, which spend nothing.
	Stalls int `json:"stalls,omitzero"`
	// UnroutedSince is when the present run of Unrouted outcomes began.
	UnroutedSince time.Time `json:"unrouted_since,omitzero"`
}

// Cause says why a Policy gave up on an event.
type Cause string

// The causes of giving up.
const (
	CauseExhausted   Cause = "attempts_exhausted"
	CauseMayHaveRun  Cause = "may_have_run"
	CauseRejected    Cause = "rejected"
	CauseUnrouted    Cause = "unrouted"
	CauseUnavailable Cause = "unavailable"
	CauseThrottled   Cause = "throttled"
	CauseInterrupted Cause = "interrupted"
)

// Decision is what follows an attempt. The zero value means the event is done.
type Decision struct {
	// Retry asks for another attempt after Delay.
	Retry bool
	Delay time.Duration
	// GiveUp is set when the event has failed for good.
	GiveUp Cause
}

// Decide records an outcome in the round and says what follows it.
func (p Policy) Decide(round *Round, o Outcome, now time.Time) Decision {
	switch o.Class {
	case Delivered:
		return Decision{}
	case Rejected:
		return Decision{GiveUp: CauseRejected}
	case Interrupted:
		return Decision{GiveUp: CauseInterrupted}
	case Failed:
		return p.afterFailure(round, o)
	case Unrouted:
		if round.UnroutedSince.IsZero() {
			round.UnroutedSince = now
		}
		return p.stall(round, o, round.UnroutedSince.Add(p.NotFoundFor).Sub(now), CauseUnrouted)
	}
	// An upstream that goes down again will answer 404 afresh while it starts.
	round.UnroutedSince = time.Time{}
	cause := CauseUnavailable
	switch o.Class {
	case Throttled:
		cause = CauseThrottled
	case Running:
		cause = CauseMayHaveRun
	}
	return p.stall(round, o, round.Since.Add(p.MaxAge).Sub(now), cause)
}

func (p Policy) afterFailure(round *Round, o Outcome) Decision {
	*round = Round{Since: round.Since, Spent: round.Spent + 1}
	switch {
	case p.AtMostOnce:
		return Decision{GiveUp: CauseMayHaveRun}
	case round.Spent >= p.Attempts:
		return Decision{GiveUp: CauseExhausted}
	}
	return Decision{Retry: true, Delay: max(p.Backoff(round.Spent), o.RetryAfter)}
}

func (p Policy) stall(round *Round, o Outcome, left time.Duration, cause Cause) Decision {
	if left <= 0 {
		return Decision{GiveUp: cause}
	}
	round.Stalls++
	if o.RetryAfter > 0 {
		return Decision{Retry: true, Delay: o.RetryAfter}
	}
	return Decision{Retry: true, Delay: min(p.Backoff(round.Stalls), left)}
}

// Backoff returns the jittered wait after the nth failure, counted from 1.
func (p Policy) Backoff(n int) time.Duration {
	curve := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(p.Base, p.Cap)),
		backoff.WithMaxInterval(p.Cap),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0),
		backoff.WithMaxElapsedTime(0),
	)
	nominal := curve.NextBackOff()
	for i := 1; i < n && nominal < p.Cap; i++ {
		nominal = curve.NextBackOff()
	}
	random := p.Rand
	if random == nil {
		random = rand.Float64
	}
	// The range is cut at the cap, not the result: clamping would pile half of all waits on the cap.
	low := float64(nominal) * (1 - p.Jitter)
	high := min(float64(nominal)*(1+p.Jitter), float64(p.Cap))
	return time.Duration(low + random()*(high-low))
}
