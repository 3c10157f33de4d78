package triage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// slowJudge takes a while over each failure, and counts them.
type slowJudge struct {
	takes time.Duration
	err   error
	calls atomic.Int64
}

func (j *slowJudge) Judge(ctx context.Context, _ Failure) (Verdict, error) {
	j.calls.Add(1)
	select {
	case <-time.After(j.takes):
		return goodVerdict, j.err
	case <-ctx.Done():
		return Verdict{}, context.Cause(ctx)
	}
}

func TestAStormSharesOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, began := &slowJudge{takes: 10 * time.Second}, time.Now()
		judge := Share(slow, 20*time.Second)
		var wg sync.WaitGroup
		for i := range 1000 {
			wg.Go(func() {
				f := Failure{Source: "orders", Status: "529", Error: fmt.Sprintf("order %d overloaded (req_%x1)", i, i*7919)}
				assert.Equal(t, goodVerdict, Assess(t.Context(), judge, f))
			})
		}
		wg.Wait()
		assert.EqualValues(t, 1, slow.calls.Load())
		assert.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestUnlikeFailuresWaitNoLongerThanTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, began := &slowJudge{takes: 8 * time.Second}, time.Now()
		judge := Share(slow, 20*time.Second)
		var wg sync.WaitGroup
		var judged atomic.Int64
		for i := range maxKinds + 200 {
			wg.Go(func() {
				if v := Assess(t.Context(), judge, Failure{Source: fmt.Sprint(i)}); v == goodVerdict {
					judged.Add(1)
				} else {
					wantInvalid(t, v, "timeout of 20s")
				}
			})
		}
		synctest.Wait()
		assert.EqualValues(t, maxInFlight, slow.calls.Load())
		wg.Wait()
		assert.EqualValues(t, 2*maxInFlight, judged.Load())
		assert.EqualValues(t, judged.Load(), slow.calls.Load(), "no call begins that can't end in time")
		assert.Equal(t, 16*time.Second, time.Since(began))
		assert.Len(t, judge.(*shared).calls, maxKinds)
	})
}

// oneAtATime has a judge work as a local model does.
func oneAtATime(judge Judge) Judge {
	turn := make(chan struct{}, 1)
	return judgeFunc(func(ctx context.Context, f Failure) (Verdict, error) {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
			return judge.Judge(ctx, f)
		case <-ctx.Done():
			return Verdict{}, context.Cause(ctx)
		}
	})
}

// storm has 32 workers take so many unlike failures to a judge, as a route does. It returns how many got its verdict.
func storm(t *testing.T, judge Judge, failures int64) int64 {
	var workers sync.WaitGroup
	var next, judged atomic.Int64
	for range 32 {
		workers.Go(func() {
			for n := next.Add(1); n <= failures; n = next.Add(1) {
				if Assess(t.Context(), judge, Failure{Source: fmt.Sprint(time.Now(), n)}) == goodVerdict {
					judged.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return judged.Load()
}

func TestAStormDoesNotQueueBehindASlowJudge(t *testing.T) {
	const timeout = 20 * time.Second
	for name, c := range map[string]struct {
		judge  func() Judge
		judged int64
	}{
		"fast":          {func() Judge { return &slowJudge{takes: 100 * time.Millisecond} }, 200},
		"slow":          {func() Judge { return &slowJudge{takes: 3 * time.Second} }, 24},
		"one at a time": {func() Judge { return oneAtATime(&slowJudge{takes: 3 * time.Second}) }, 6},
		"hanging":       {func() Judge { return &slowJudge{takes: time.Hour} }, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			assert.GreaterOrEqual(t, storm(t, Share(c.judge(), timeout), 200), c.judged, name)
			assert.LessOrEqual(t, time.Since(began), 2*timeout, name)
		})
	}
}

func TestAJudgeThatWasSlowLongAgoGetsAllFailuresAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &slowJudge{takes: 19 * time.Second}
		judge := Share(slow, 20*time.Second)
		assert.EqualValues(t, 1, storm(t, judge, 1))
		time.Sleep(time.Minute)
		slow.takes = time.Second
		assert.EqualValues(t, 32, storm(t, judge, 32))
	})
}

func TestVerdictsLastMinutesAndErrorsSeconds(t *testing.T) {
	for keep, err := range map[time.Duration]error{5 * time.Minute: nil, 5 * time.Second: errors.New("down")} {
		synctest.Test(t, func(t *testing.T) {
			slow := &slowJudge{takes: time.Second, err: err}
			judge := Share(slow, time.Minute)
			first := Assess(t.Context(), judge, overloaded)
			time.Sleep(keep - time.Millisecond)
			assert.Equal(t, first, Assess(t.Context(), judge, overloaded))
			assert.EqualValues(t, 1, slow.calls.Load())
			time.Sleep(time.Millisecond)
			Assess(t.Context(), judge, overloaded)
			assert.EqualValues(t, 2, slow.calls.Load())
		})
	}
}

func TestACallOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &slowJudge{takes: 10 * time.Second}
		judge := Share(slow, time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantInvalid(t, Assess(ctx, judge, overloaded), "deadline exceeded")
		assert.Equal(t, goodVerdict, Assess(t.Context(), judge, overloaded))
		assert.EqualValues(t, 1, slow.calls.Load())
	})
}

func TestWhichFailuresAreAlike(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		alike bool
	}{
		{"order 404 failed after 1.5s", "order 98765 failed after 30.25s", true},
		{"no row 3f2b8c1e-abcd-4e21-9f00-5a6b7c8d9e0f", "no row 77aa0c1e-1234-4e21-beef-5a6b7c8d9e0f", true},
		{"read tcp 10.0.0.2:41822: reset", "read tcp 10.0.0.3:50000: reset", true},
		{"Request failed with status code 503", "Request failed with status code 401", false},
		{`{"statusCode":503}`, `{"statusCode":401}`, false},
		{"451 not delivered", "550 not delivered", false},
		{"failed (SQLSTATE 40P01)", "failed (SQLSTATE 23505)", false},
		{"overloaded", "unauthorized", false},
	} {
		assert.Equal(t, c.alike, kindOf(Failure{Error: c.a}) == kindOf(Failure{Error: c.b}), "%q and %q", c.a, c.b)
	}
	kinds := map[kind]bool{}
	for _, f := range []Failure{{Source: "1"}, {Source: "2"}, {Node: "1"}, {Node: "2"}, {Status: "1"}, {Status: "2"}} {
		kinds[kindOf(f)] = true
	}
	assert.Len(t, kinds, 6)
}

func TestFailuresWhoseNumberIsTheCauseShareNoVerdict(t *testing.T) {
	for _, pair := range [][2]string{
		{"Message failed: 550 5.7.1 no", "Message failed: 451 4.3.0 no"}, {"(#131026) No", "(#130429) No"},
		{"Too Many Requests: retry after 41234", "Too Many Requests: retry after 5"},
	} {
		assert.NotEqual(t, kindOf(said(pair[0])), kindOf(said(pair[1])), pair)
	}
	assert.NotEqual(t, kindOf(Failure{Details: "one"}), kindOf(Failure{Details: "another"}))
}
