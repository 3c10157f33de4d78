package engine

import (
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/store"
)

func (f *fixture) watch(workflows ...string) {
	f.Watch, f.Routes[n8nrun.ReportRoute] = workflows, n8nrun.NewReportRoute()
}

// reported returns the executions of the reports that are dead letters, oldest first.
func (f *fixture) reported() (executions []string) {
	dead, err := f.faults.List(f.Context(), store.Query{Route: n8nrun.ReportRoute, State: event.Dead, Limit: 100})
	f.NoError(err)
	for _, ev := range dead {
		executions = append([]string{ev.Progress.Run.Fault.Execution}, executions...)
	}
	return executions
}

func TestWatchReportsEachFailureOnceFromWhenItIsConfigured(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage()
		s.Foreign("trigger", n8ntest.Overloaded)
		pass(5 * time.Second)
		f.stop()
		f.watch("all")
		f.Start()
		pass(5 * time.Second)

		late := n8ntest.Crashed
		late.Waits = 10 * time.Minute
		s.Foreign("trigger", late)
		s.Foreign("trigger", n8ntest.Overloaded)
		s.Foreign("manual", n8ntest.Overloaded)
		s.Foreign("trigger", n8ntest.Stopped)
		for range 300 {
			s.Foreign("trigger", run{})
		}
		pass(time.Minute)
		_, err := n8nrun.AcceptReport(f.engine().Receiver, f.Routes[n8nrun.ReportRoute], event.Fault{Execution: "3", Workflow: "w"}, event.Request{})
		f.NoError(err)
		f.stop()
		s.Foreign("trigger", n8ntest.TypeError)
		pass(5 * time.Minute)
		f.Start()
		pass(10 * time.Minute)
		f.Equal([]string{"3", "306", "2"}, f.reported())
		f.Len(s.Calls().Reads, 4)
	})
}

func TestWatchLeavesAFollowedEventItsOwnFailures(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.watch("w")
		s := f.stage(n8ntest.Overloaded, n8ntest.Overloaded, n8ntest.TypeError)
		s.Foreign("trigger", run{Workflow: "unwatched", Ends: "error"})
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(event.Dead, f.get(id).State)
		f.Empty(f.reported())
		f.Equal([]string{"workflow_failed"}, f.inbox.Take())
	})
}

func TestAWatchThatIsConfiguredAgainStartsAfresh(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.watch("all")
		s := f.stage()
		for _, workflows := range [][]string{nil, {"all"}} {
			pass(time.Minute)
			f.stop()
			f.watch(workflows...)
			f.Start()
			pass(5 * time.Second)
			s.Foreign("trigger", n8ntest.Overloaded)
		}
		pass(time.Minute)
		f.Equal([]string{"2"}, f.reported())
	})
}
