package engine

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// answering500 has a run's webhook answer 500 when the run has ended.
func answering500(r run) run {
	r.Status = http.StatusInternalServerError
	return r
}

func (f *fixture) replay(id event.ID, d event.Decision, force bool) {
	d.Action = event.Replay
	_, err := f.engine().Operator.Decide(f.Context(), id, d, force)
	f.NoError(err)
	pass(time.Minute)
}

func (f *fixture) plan(id event.ID) event.ReplayPlan {
	return f.engine().Runs.CheckPlan(f.Context(), f.route, f.get(id))
}

func TestAResumeWithoutAnAnswerIsNeverRepeated(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(answering500(n8ntest.Overloaded))
		s.Set(func(s *n8ntest.Settings) { s.ResumeStatus = http.StatusBadGateway })
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(retrypolicy.CauseInterrupted, f.get(id).Cause)
		f.Equal(event.StartTop, f.plan(id).Starts)
		f.replay(id, event.Decision{}, false)
		f.Equal(event.Resent, f.get(id).LastAttempt().Via)
		f.Equal(count{Sent: 2, Resumed: 1, Succeeded: 1}, s.Count(""))
	})
}

func TestARunIsResumedAfterALongWaitOnlyIfItsEventIsStillLeased(t *testing.T) {
	for name, c := range map[string]struct {
		takenOver bool
		want      count
	}{
		"kept":       {false, count{Sent: 1, Resumed: 1, Succeeded: 1}},
		"taken over": {true, count{Sent: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				posted := make(chan event.ID, 1)
				f.faults.afterSwap = func(swap store.Swap) {
					if isMark := strings.Contains(swap.New, `"owner"`); !isMark {
						return
					}
					time.Sleep(f.route.Limits.Lease / 2)
					if ev := f.get(<-posted); c.takenOver {
						f.True(f.engine().Receiver.Pool.Client.Save(f.route, event.Deliver(*ev)))
					}
				}
				s := f.stage(answering500(n8ntest.Overloaded))
				posted <- f.post("k", "").ID
				pass(5 * time.Minute)
				f.Equal(c.want, s.Count(""))
			})
		})
	}
}

func TestARunThatOutlastsItsLastAttemptTroublesNobody(t *testing.T) {
	for _, noFollow := range []bool{false, true} {
		t.Run(strconv.FormatBool(noFollow), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.route.Policy.AtMostOnce, f.route.NoFollow = true, noFollow
				f.stage(run{Status: 200, Takes: 10 * time.Minute})
				id := f.post("k", "").ID
				pass(11 * time.Minute)
				f.Equal(event.Delivered, f.get(id).State)
				f.Empty(f.logs.FilterMessage("dead letter").All())
			})
		})
	}
}

func TestATimeoutAndTheFailureOfItsRunSpendOneAttempt(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.Attempts = 2
		slow := answering500(n8ntest.Overloaded)
		slow.Takes = 2 * time.Minute
		s := f.stage(slow)
		id := f.post("k", "").ID
		pass(3 * time.Minute)
		f.Equal(event.Delivered, f.get(id).State)
		f.Equal(count{Sent: 1, Resumed: 1, Succeeded: 1}, s.Count(""))
	})
}

func TestNothingIsResentWhileTheKeyIsRefused(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.RetrySafe = true
		s := f.stage(run{Status: 500, Never: true})
		s.Set(func(s *n8ntest.Settings) { s.APIStatus = http.StatusUnauthorized })
		id := f.post("k", "").ID
		pass(10 * time.Minute)
		f.Equal(event.Pending, f.get(id).State)
		f.Equal([]string{"n8n_key_refused"}, f.inbox.Take())
		s.Set(func(s *n8ntest.Settings) { s.APIStatus = 0 })
		pass(time.Minute)
		f.Equal(count{Sent: 2, Succeeded: 1}, s.Count(""))
	})
}

func TestNotFoundIsNotNotRun(t *testing.T) {
	for name, c := range map[string]struct {
		run           run
		dropSuccesses bool
		sent          int
		alerts        []string
	}{
		"an unsaved failure":                 {run{Status: 500, Ends: "error", Unsaved: true}, false, 1, []string{"interrupted"}},
		"too large to show":                  {run{Status: 500, Ends: "error", TooLarge: true}, false, 1, []string{"interrupted"}},
		"a timeout and an unsaved success":   {run{Status: 200, Takes: time.Minute + 100*time.Millisecond}, true, 1, []string{"interrupted"}},
		"no answer and an unsaved success":   {run{Status: -1}, true, 1, []string{"interrupted"}},
		"no answer and no later execution":   {run{Status: -1, Unsaved: true}, false, 1, []string{"interrupted"}},
		"no answer and a record without gap": {run{Status: -1, Never: true}, false, 2, nil},
		"a proxy and a record without gap":   {run{Status: 502, Never: true}, false, 2, nil},
		"a proxy and a record with gaps":     {run{Status: 502, Never: true}, true, 2, []string{"resent_unsure"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				s := f.stage(c.run)
				s.Set(func(s *n8ntest.Settings) { s.DropSuccesses = c.dropSuccesses })
				s.Foreign("trigger", run{})
				f.post("k", "")
				if pass(20 * time.Second); c.run.Never {
					s.Foreign("trigger", run{})
				}
				pass(5 * time.Minute)
				f.Equal(c.sent, s.Count("").Sent)
				f.Equal(c.alerts, f.inbox.Take())
			})
		})
	}
}

func TestAReplayNeverStartsFromTheTopAfterPromisingAResume(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(n8ntest.TypeError, n8ntest.TypeError)
		id := f.post("k", "").ID
		pass(time.Minute)
		f.Contains(f.plan(id).Says, "resumes execution 1 at node Step")
		f.Contains(f.plan(id).Says, "draft")
		f.replay(id, event.Decision{}, false)
		f.Equal(event.CauseWorkflowFailed, f.get(id).Cause)

		s.Prune()
		f.True(f.plan(id).NeedsFromTop)
		f.replay(id, event.Decision{}, false)
		f.Equal(count{Sent: 1, Resumed: 1}, s.Count(""))
		f.Contains(f.get(id).LastAttempt().Error, "no longer has execution 2")
		f.Equal(event.StartTop, f.plan(id).Starts)
		f.replay(id, event.Decision{}, false)
		f.Equal(count{Sent: 2, Resumed: 1, Succeeded: 1}, s.Count(""))
	})
}

func TestARenamedNodeDoesNotSpendTheResume(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(n8ntest.TypeError)
		id := f.post("k", "").ID
		pass(5 * time.Second)
		s.Set(func(s *n8ntest.Settings) { s.NodeName = "Step v2" })
		f.True(f.plan(id).NeedsFromTop)
		f.replay(id, event.Decision{}, false)
		f.Contains(f.get(id).LastAttempt().Error, `no node "Step"`)
		s.Set(func(s *n8ntest.Settings) { s.NodeName = "" })
		f.replay(id, event.Decision{}, false)
		f.Equal(count{Sent: 1, Resumed: 1, Succeeded: 1}, s.Count(""))
	})
}

func TestAReplayFromTheTopResumesNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(n8ntest.TypeError)
		id := f.post("k", "").ID
		pass(5 * time.Second)
		f.replay(id, event.Decision{FromTop: true}, false)
		f.Equal(event.Delivered, f.get(id).State)
		f.Equal(count{Sent: 2, Succeeded: 1}, s.Count(""))
	})
}

func TestAForcedReplayIgnoresTheEarlierSuccess(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(run{}, run{Status: -1, Never: true})
		id := f.post("k", "").ID
		pass(5 * time.Second)
		time.AfterFunc(10*time.Second, func() { s.Foreign("trigger", run{}) })
		f.replay(id, event.Decision{}, true)
		f.Equal(count{Sent: 3, Succeeded: 2}, s.Count(""))
	})
}

type alwaysTransient struct{}

func (alwaysTransient) Judge(context.Context, triage.Failure) (triage.Verdict, error) {
	return triage.Verdict{Category: triage.Transient, Confidence: 1}, nil
}

func TestARouteGetsTwentyExtraRetriesAnHour(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Judge, f.Gate = alwaysTransient{}, triage.DefaultGate()
		f.route.RetrySafe, f.route.Wait, f.route.Policy.Attempts = true, 0, 1
		f.upstream.Play(broken)
		f.Start()
		for i := range 15 {
			f.post(strconv.Itoa(i), "")
		}
		pass(30 * time.Minute)
		f.Equal(15+20, f.upstream.Count())
		pass(31 * time.Minute)
		id := f.post("later", "").ID
		pass(5 * time.Minute)
		f.Equal("1 attempt, then 2 extra retries. No further retry: the retry budget is used up.", f.get(id).Progress.Tried)
	})
}

func TestAReportOnAnotherWorkflowsExecutionIdStandsAlone(t *testing.T) {
	scenario(t, func(f *fixture) {
		reports := n8nrun.NewReportRoute()
		f.Routes[reports.Name] = reports
		f.stage()
		f.post("k", "")
		pass(time.Second)
		answer, err := n8nrun.AcceptReport(f.engine().Receiver, reports, event.Fault{Execution: "1", Workflow: "another"}, event.Request{})
		f.NoError(err)
		pass(time.Minute)
		f.Equal(event.Dead, f.get(answer.ID).State)
	})
}
