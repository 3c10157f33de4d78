package engine

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

type (
	run   = n8ntest.Run
	count = n8ntest.Count
)

// stage starts the engine before an n8n whose executions of each event go as given.
func (f *fixture) stage(runs ...run) *n8ntest.Server {
	s := new(n8ntest.Server)
	s.Set(func(s *n8ntest.Settings) { s.Plan = n8ntest.Script(runs...) })
	f.route.Upstream, f.route.Wait, f.N8n = s, 0, n8n.NewClient("http://n8n.test", "", "key", s)
	f.Alerts = alert.Config{Channels: f.inbox.Channels(), Interval: 5 * time.Minute}
	f.Start()
	return s
}

func (f *fixture) startAnother() (stop func()) {
	another := New(f.backends, f.Config)
	another.Start()
	return func() {
		another.Stop()
		f.NoError(another.Close())
	}
}

func (f *fixture) stats() store.Stats {
	stats, err := f.faults.Stats(f.Context(), f.route.Name)
	f.NoError(err)
	return stats
}

// postEach sends an event for each run, whose key and body are its place.
func (f *fixture) postEach(s *n8ntest.Server, gap time.Duration, runs ...run) (ids []event.ID) {
	s.Set(func(s *n8ntest.Settings) {
		s.Plan = func(body string, nth int) run {
			var i int
			if _, err := fmt.Sscanf(body, `{"n":%d}`, &i); err != nil || nth > 1 {
				return run{}
			}
			return runs[i]
		}
	})
	for i := range runs {
		ids = append(ids, f.post(strconv.Itoa(i), bodyOf(i)).ID)
		pass(gap)
	}
	return ids
}

func bodyOf(i int) string { return fmt.Sprintf(`{"n":%d}`, i) }

func (f *fixture) states(ids []event.ID) (states []event.State) {
	for _, id := range ids {
		states = append(states, f.get(id).State)
	}
	return states
}

func TestWhatEachEndOfARunCallsFor(t *testing.T) {
	delivered, resumed, resent := count{Sent: 1, Succeeded: 1}, count{Sent: 1, Resumed: 1, Succeeded: 1}, count{Sent: 2, Succeeded: 1}
	tooLarge, late := n8ntest.Overloaded, n8ntest.Overloaded
	tooLarge.TooLarge, late.Waits = true, 3*time.Minute
	for name, c := range map[string]struct {
		run        run
		plain      count
		cause      retrypolicy.Cause
		whenIsSafe count
	}{
		"success":          {run{}, delivered, "", delivered},
		"unsaved success":  {run{Unsaved: true}, delivered, "", delivered},
		"529":              {n8ntest.Overloaded, resumed, "", resumed},
		"529 after a wait": {late, resumed, "", resumed},
		"too large":        {tooLarge, resumed, "", resumed},
		"TypeError":        {n8ntest.TypeError, count{Sent: 1}, event.CauseWorkflowFailed, count{Sent: 1}},
		"crash":            {n8ntest.Crashed, count{Sent: 1}, retrypolicy.CauseInterrupted, resent},
		"timeout":          {n8ntest.TimedOut, count{Sent: 1}, retrypolicy.CauseInterrupted, resent},
		"dead worker":      {n8ntest.WorkerDied, count{Sent: 1}, retrypolicy.CauseInterrupted, resent},
		"stopped":          {n8ntest.Stopped, count{Sent: 1}, retrypolicy.CauseInterrupted, count{Sent: 1}},
	} {
		for _, safe := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", safe ", safe), func(t *testing.T) {
				scenario(t, func(f *fixture) {
					f.SafeWorkflows = map[string]bool{"w": safe}
					if name == "stopped" {
						f.Judge, f.Gate = alwaysTransient{}, triage.DefaultGate()
					}
					s := f.stage(c.run)
					s.Foreign("trigger", run{})
					id := f.post("k", "").ID
					pass(5 * time.Minute)
					want, cause, alerts := c.plain, c.cause, []string{string(c.cause)}
					if safe {
						want = c.whenIsSafe
					}
					if want.Succeeded > 0 {
						cause, alerts = "", nil
						f.Equal(event.Delivered, f.get(id).State)
					}
					f.Equal(want, s.Count(""))
					f.Equal(cause, f.get(id).Cause)
					f.Equal(alerts, f.inbox.Take())
				})
			})
		}
	}
}

func TestAWorkflowThatAlwaysCrashesUsesUpItsAttempts(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.RetrySafe = true
		s := f.stage()
		s.Set(func(s *n8ntest.Settings) { s.Plan = func(string, int) run { return n8ntest.Crashed } })
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(retrypolicy.CauseExhausted, f.get(id).Cause)
		f.Equal(5, s.Count("").Sent)
	})
}

func TestSendersAndCopiesGetTheFirstAnswerThroughout(t *testing.T) {
	scenario(t, func(f *fixture) {
		slow := n8ntest.Overloaded
		slow.Takes = time.Minute
		f.stage(slow, slow)
		f.route.Wait = time.Second
		first := f.post("k", "")
		f.Equal(delivery.Delivered, first.Result)
		for _, state := range []event.State{event.Running, event.Delivering, event.Delivered} {
			f.Equal(state, f.get(first.ID).State)
			again := f.post("k", "")
			f.Equal(delivery.Duplicate, again.Result)
			f.Equal(first.Reply.Body, again.Reply.Body)
			pass(90 * time.Second)
		}
	})
}

func TestFollowOffTakesA200ForTheEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(run{Takes: time.Hour})
		before := f.post("before", "a").ID
		pass(time.Second)
		f.stop()
		calls := s.Calls().All
		f.route.NoFollow = true
		f.Start()
		after := f.post("after", "b").ID
		pass(time.Second)
		f.Equal(event.Delivered, f.get(after).State)
		pass(2 * time.Minute)
		f.Equal(event.Delivered, f.get(before).State)
		f.Equal(calls, s.Calls().All)
		f.Empty(f.engine().Runs.BlindSpots())
	})
}

func TestResumeOffSendsNothingBesideAResumedRun(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(n8ntest.Overloaded, run{Waits: time.Hour})
		id := f.post("k", "").ID
		pass(time.Minute)
		f.stop()
		f.route.NoResume = true
		f.Start()
		pass(3 * time.Minute)
		f.Equal(retrypolicy.CauseInterrupted, f.get(id).Cause)
		f.Equal(count{Sent: 1, Resumed: 1}, s.Count(""))
	})
}

func TestAnInstanceWithoutTheN8nOptionLeavesRunsToTheOthers(t *testing.T) {
	scenario(t, func(f *fixture) {
		slow := n8ntest.TypeError
		slow.Takes = 3 * time.Minute
		f.stage(slow)
		id := f.post("k", "").ID
		pass(time.Second)
		f.N8n = nil
		defer f.startAnother()()
		pass(4 * time.Minute)
		f.Equal(event.Dead, f.get(id).State)
	})
}

func TestAnEarlyAnswerWithoutTheN8nOptionIsPointedOutOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Upstream = new(n8ntest.Server)
		f.Start()
		f.post("1", "")
		f.post("2", "")
		f.Equal(1, f.logs.FilterMessageSnippet("Workflow was started").Len())
		f.Len(f.engine().Runs.BlindSpots(), 1)
	})
}

func TestTheCostFollowsTimeAndFailures(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		defer f.startAnother()()
		pass(time.Minute)
		f.Zero(s.Calls().All)

		runs := make([]run, 300)
		runs[100], runs[200] = run{Takes: 2 * time.Minute}, n8ntest.Overloaded
		s.Foreign("webhook", run{Takes: 2 * time.Minute})
		f.postEach(s, 20*time.Millisecond, runs...)
		pass(5 * time.Second)
		f.EqualValues(1, f.stats().Undelivered(), "the long runs hold up no other")
		pass(2 * time.Minute)
		calls := s.Calls()
		f.Len(calls.Reads, 3)
		f.Equal(1, calls.Reads[102])
		f.LessOrEqual(calls.PeakLists(), 8)
		pass(5 * time.Minute)
		f.Equal(calls.All, s.Calls().All)
	})
}

func TestMaxRunningLeavesOutRunsThatWait(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Limits.MaxRunning = 1
		s := f.stage()
		ids := f.postEach(s, time.Millisecond, run{Takes: time.Minute, Waits: 65 * time.Minute}, run{})
		pass(50 * time.Second)
		f.Equal([]event.State{event.Running, event.Pending}, f.states(ids))
		pass(20 * time.Second)
		f.Equal([]event.State{event.Running, event.Delivered}, f.states(ids))
		lists := len(s.Calls().Lists)
		pass(64 * time.Minute)
		f.Len(s.Calls().Lists, lists)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(ids[0]).State)
		f.Empty(f.inbox.Take(), "a wait is neither stuck nor backlog")
	})
}

func TestStuckRunsAlertOnceForTheRoute(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.StuckAfter, f.Thresholds.BacklogAge = 5*time.Minute, time.Minute
		s := f.stage()
		s.Set(func(s *n8ntest.Settings) { s.NoWorker = true })
		ids := f.postEach(s, time.Second, run{}, run{})
		pass(4 * time.Minute)
		f.Empty(f.inbox.Take())
		pass(2 * time.Minute)
		f.Equal([]string{"stuck"}, f.inbox.Take())
		f.True(f.engine().Monitor.Gauges().Stuck["r"])
		f.Equal([]event.State{event.Running, event.Running}, f.states(ids))
		s.Set(func(s *n8ntest.Settings) { s.NoWorker = false })
		pass(6 * time.Minute)
		f.Equal([]string{"stuck ended"}, f.inbox.Take())
	})
}

func TestARunStaysRunningWhileTheAPIIsAway(t *testing.T) {
	for status, cause := range map[int]string{502: "n8n_api_failing", 404: "n8n_api_failing", 400: "n8n_api_failing", 401: "n8n_key_refused"} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.route.RetrySafe = true
				s := f.stage()
				ids := f.postEach(s, 2*time.Second, run{Waits: time.Minute}, run{Takes: time.Minute})
				s.Set(func(s *n8ntest.Settings) { s.APIStatus = status })
				pass(10 * time.Minute)
				f.Equal([]event.State{event.Running, event.Running}, f.states(ids))
				f.Equal([]string{cause}, f.inbox.Take())
				f.NotEmpty(f.engine().Runs.API.Trouble())
				s.Set(func(s *n8ntest.Settings) { s.APIStatus = 0 })
				pass(5 * time.Second)
				f.Equal([]event.State{event.Delivered, event.Delivered}, f.states(ids))
				f.Equal(1, s.Count(bodyOf(1)).Sent)
				f.Empty(f.engine().Runs.API.Trouble())
			})
		})
	}
}

func TestAnN8nThatIsTooOldGetsOneAlert(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		s.Set(func(s *n8ntest.Settings) { s.TooOld = true })
		ids := f.postEach(s, time.Minute, run{}, answering500(n8ntest.Overloaded), run{})
		pass(10 * time.Minute)
		f.Equal([]event.State{event.Delivered, event.Pending, event.Delivered}, f.states(ids))
		f.Equal([]string{"n8n_too_old"}, f.inbox.Take())
		f.ErrorIs(f.N8n.Check(f.Context()), n8n.ErrTooOld)
	})
}

func TestAQueuedExecutionIsFoundBeyondUnsavedSuccesses(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		s.Set(func(s *n8ntest.Settings) { s.DropSuccesses = true })
		f.postEach(s, 200*time.Millisecond, make([]run, 50)...)
		pass(10 * time.Second)
		f.Zero(f.stats().Undelivered())
		f.Len(f.engine().Runs.BlindSpots(), 1)

		s.Set(func(s *n8ntest.Settings) { s.NoWorker, s.Plan = true, n8ntest.Script(n8ntest.TypeError) })
		id := f.post("queued", "").ID
		pass(time.Minute)
		s.Set(func(s *n8ntest.Settings) { s.NoWorker = false })
		pass(time.Minute)
		f.Equal(event.Dead, f.get(id).State)
	})
}

func TestAQueuedExecutionOutlastsTheDeletionOfAnother(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage(n8ntest.TypeError)
		s.Foreign("trigger", run{})
		s.Set(func(s *n8ntest.Settings) { s.NoWorker = true })
		id := f.post("k", "").ID
		pass(20 * time.Second)
		s.Prune()
		pass(20 * time.Second)
		s.Set(func(s *n8ntest.Settings) { s.NoWorker = false })
		pass(time.Minute)
		f.Equal(event.Dead, f.get(id).State)
	})
}

func TestExecutionsThatAreWrittenAfterTheirAnswers(t *testing.T) {
	late := func(by time.Duration) run {
		r := n8ntest.TypeError
		r.Late = by
		return r
	}
	t.Run("a queue of writes is waited for", func(t *testing.T) {
		scenario(t, func(f *fixture) {
			s := f.stage()
			s.Foreign("trigger", run{})
			var runs []run
			for i := range 20 {
				runs = append(runs, late(time.Duration(i+1)*500*time.Millisecond))
			}
			f.postEach(s, 50*time.Millisecond, runs...)
			pass(time.Minute)
			f.EqualValues(20, f.stats().States[event.Dead])
		})
	})
	t.Run("one that is missed alerts", func(t *testing.T) {
		scenario(t, func(f *fixture) {
			s := f.stage()
			ids := f.postEach(s, 10*time.Second, late(20*time.Second), run{Takes: 20 * time.Second})
			pass(time.Minute)
			f.Equal([]event.State{event.Delivered, event.Delivered}, f.states(ids))
			f.Equal([]string{"failed_after_delivery"}, f.inbox.Take())
		})
	})
}

func TestOnlyTheEventsOfADeadWorkerAreInterrupted(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		ids := f.postEach(s, time.Millisecond, run{}, n8ntest.WorkerDied, run{Takes: time.Minute}, n8ntest.WorkerDied, n8ntest.Overloaded)
		pass(2 * time.Minute)
		f.Equal([]event.State{event.Delivered, event.Dead, event.Delivered, event.Dead, event.Delivered}, f.states(ids))
		f.Contains(f.get(ids[1]).LastAttempt().Error, "lost its data")
	})
}

func TestAnAppTriggersExecutionIsKnownByItsBodyOrByBeingAlone(t *testing.T) {
	hooked := func(r run, output string) run {
		r.Hook, r.Output = "x", output
		return r
	}
	const reworded = `{"simplified":true}`
	for name, c := range map[string]struct {
		gap    time.Duration
		output string
		second run
		want   []event.State
	}{
		"by its body":       {0, "", n8ntest.Overloaded, []event.State{event.Delivered, event.Delivered}},
		"alone":             {10 * time.Second, reworded, n8ntest.Overloaded, []event.State{event.Delivered, event.Delivered}},
		"in doubt":          {0, reworded, n8ntest.Overloaded, []event.State{event.Dead, event.Dead}},
		"in doubt, waiting": {0, reworded, run{Waits: time.Minute}, []event.State{event.Delivered, event.Delivered}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				s := f.stage()
				s.Foreign("webhook", run{Hook: "another", Ends: "error"})
				ids := f.postEach(s, c.gap, hooked(run{}, c.output), hooked(c.second, c.output))
				pass(2 * time.Minute)
				f.Equal(c.want, f.states(ids))
				f.Equal(count{Sent: 1, Succeeded: 1}, s.Count(bodyOf(0)))
				f.Equal(c.want[1] == event.Delivered, s.Count(bodyOf(1)).Succeeded == 1)
			})
		})
	}
}

func TestARunThatWasPrunedUnseenIsNoSuccess(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		slow, waiting := n8ntest.Overloaded, n8ntest.Overloaded
		slow.Takes, waiting.Waits = 20*time.Second, time.Minute
		ids := f.postEach(s, 2*time.Second, waiting, slow)
		f.stop()
		pass(2 * time.Hour)
		s.Prune()
		f.Start()
		pass(time.Minute)
		f.Equal([]event.State{event.Dead, event.Dead}, f.states(ids))
	})
}

func TestIdsMayStartOver(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		f.postEach(s, time.Second, run{}, n8ntest.Overloaded, run{})
		pass(10 * time.Second)
		s.Wipe()
		s.Set(func(s *n8ntest.Settings) { s.Plan = n8ntest.Script(n8ntest.TypeError) })
		ids := []event.ID{f.post("a", "a").ID, f.post("b", "b").ID}
		pass(10 * time.Second)
		f.Equal([]event.State{event.Dead, event.Dead}, f.states(ids))
	})
}

// Whatever the runs do, and whenever the worker, the API or hookguard is away.
func TestEveryEventRunsToItsEndOnceOrIsADeadLetter(t *testing.T) {
	kinds := []run{{}, {}, {}, n8ntest.Overloaded, n8ntest.TypeError, n8ntest.Crashed, n8ntest.WorkerDied, n8ntest.Stopped}
	for seed := range uint64(8) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				random, s := rand.New(rand.NewPCG(seed, 0)), f.stage()
				draw := func() run {
					r := kinds[random.IntN(len(kinds))]
					r.Takes = []time.Duration{0, time.Second, 40 * time.Second, 80 * time.Second}[random.IntN(4)]
					if random.IntN(6) == 0 {
						r.Waits = time.Minute
					} else if r.Ends == "error" && random.IntN(3) == 0 {
						r.Status = http.StatusInternalServerError
					} else if r.Takes == time.Second && random.IntN(2) == 0 {
						r.Status = http.StatusOK
					}
					return r
				}
				const events = 40
				plans := map[string][]run{}
				for i := range events {
					plans[bodyOf(i)] = []run{draw(), draw()}
				}
				s.Set(func(s *n8ntest.Settings) {
					s.Recent = seed%2 == 0
					s.Skew = time.Duration(random.IntN(7200_000)-3600_000) * time.Millisecond
					s.Plan = func(body string, nth int) run { return n8ntest.Script(plans[body]...)(body, nth) }
				})
				var ids []event.ID
				for i := range events {
					ids = append(ids, f.post(strconv.Itoa(i), bodyOf(i)).ID)
					switch random.IntN(12) {
					case 0, 1:
						s.Set(func(s *n8ntest.Settings) { s.NoWorker = !s.NoWorker })
					case 2:
						s.Set(func(s *n8ntest.Settings) { s.APIStatus = http.StatusTooManyRequests - s.APIStatus })
					case 3:
						f.stop()
						f.Start()
					case 4:
						s.Foreign("webhook", draw())
					}
					pass(time.Duration(random.IntN(3)*random.IntN(2000)) * time.Millisecond)
				}
				s.Set(func(s *n8ntest.Settings) { s.NoWorker, s.APIStatus = false, 0 })
				pass(10 * time.Minute)

				for i, id := range ids {
					ev, got, plan := f.get(id), s.Count(bodyOf(i)), plans[bodyOf(i)]
					want := count{Sent: 1}
					for _, r := range append(plan, run{}) {
						if r.Error != n8ntest.Overloaded.Error {
							want.Succeeded = map[string]int{"": 1}[r.Ends]
							break
						}
						want.Resumed++
					}
					f.Equal(want, got, "%+v of %+v", ev.Progress.Attempts, plan)
					f.Equal([]event.State{event.Dead, event.Delivered}[want.Succeeded], ev.State, "%+v of %+v", ev.Progress.Attempts, plan)
				}
				f.LessOrEqual(s.Calls().PeakLists(), 8)
			})
		})
	}
}
