package triage

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"sync"
	"time"
)

const (
	maxKinds    = 1000
	keepVerdict = 5 * time.Minute
	keepError   = 5 * time.Second
)

// Share protects a slow judge from a storm. At most 4 calls are in flight, and
// like failures share one call and, for 5 minutes, its verdict, or for 5
// seconds its error. Failures are alike if they differ only in the numbers and
// ids of their texts, and the built-in rules judge them alike. The timeout includes the wait for a turn.
// A failure whose turn would come too late, at the judge's present pace, gets its error at once.
func Share(judge Judge, timeout time.Duration) Judge {
	return &shared{judge: judge, timeout: timeout, calls: map[kind]*call{}}
}

type shared struct {
	judge   Judge
	timeout time.Duration
	line    line

	mu    sync.Mutex
	calls map[kind]*call
}

type call struct {
	done    chan struct{}
	verdict Verdict
	err     error
	// expires is guarded by shared.mu.
	expires time.Time
}

func (s *shared) Judge(ctx context.Context, f Failure) (Verdict, error) {
	c := s.join(ctx, f)
	select {
	case <-c.done:
		return c.verdict, c.err
	case <-ctx.Done():
		return Verdict{}, context.Cause(ctx)
	}
}

// join returns the call that answers for f, and starts it if there is none.
func (s *shared) join(ctx context.Context, f Failure) *call {
	k := kindOf(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if c := s.calls[k]; c != nil && now.Before(c.expires) {
		return c
	}
	s.makeRoom(now)
	c := &call{done: make(chan struct{}), expires: now.Add(s.timeout + keepError)}
	s.calls[k] = c
	// Others wait on the call too, so the first caller's leaving must not end it.
	go s.run(context.WithoutCancel(ctx), c, f)
	return c
}

// makeRoom forgets what has expired and, if that is not enough, any one call.
// Those who wait on a forgotten call still get its result.
func (s *shared) makeRoom(now time.Time) {
	if len(s.calls) < maxKinds {
		return
	}
	maps.DeleteFunc(s.calls, func(_ kind, c *call) bool { return !now.Before(c.expires) })
	for k := range s.calls {
		if len(s.calls) < maxKinds {
			return
		}
		delete(s.calls, k)
	}
}

func (s *shared) run(ctx context.Context, c *call, f Failure) {
	defer close(c.done)
	c.verdict, c.err = s.ask(ctx, f)
	keep := keepVerdict
	if c.err != nil {
		keep = keepError
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.expires = time.Now().Add(keep)
}

func (s *shared) ask(ctx context.Context, f Failure) (Verdict, error) {
	late := fmt.Errorf("the model gave no verdict within the timeout of %v", s.timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, late)
	defer cancel()
	leave, ok := s.line.enter(ctx)
	if !ok {
		return Verdict{}, fmt.Errorf("%w: it was busy with other failures", late)
	}
	defer leave()
	return checked(s.judge.Judge(ctx, f))
}

// kind is a digest, so that an entry's size doesn't depend on its failure's.
type kind [sha256.Size]byte

// numberOrID matches a word with a digit in it. Its group holds a number that
// names the cause, as in "status code 401", and so tells failures apart.
var numberOrID = regexp.MustCompile(`(?i)((?:^|\b(?:status|code|(?:status|http|error)_?code|http|error|errno|sqlstate|returned|answered|responded with)\W{1,4})\d\w{0,4}\b)|[\w-]*\d[\w-]*`)

func kindOf(f Failure) kind {
	// Where a number is the cause, as with SMTP's 451 and 550, the rules see the difference.
	cause := builtIn().verdict(evidenceOf(f)).Reason
	f.Error, f.Details = numberOrID.ReplaceAllString(f.Error, "${1}#"), numberOrID.ReplaceAllString(f.Details, "${1}#")
	return sha256.Sum256(fmt.Appendf(nil, "%q%q", f, cause))
}
