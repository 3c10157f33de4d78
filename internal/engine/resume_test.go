package engine

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/n8nrun"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

// stagedN8n plays the states that the real n8n of the end-to-end tests can't be put in at will.
type stagedN8n struct {
	mu sync.Mutex
	// states holds the status of each execution that a webhook started. Its id is its place, from 1.
	states  []string
	origins []event.Request
	next    string
	refuse  bool
	resumes int
}

func (s *stagedN8n) Send(_ context.Context, r event.Request, _ []byte, _ int64) upstream.Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states, s.origins = append(s.states, s.next), append(s.origins, r)
	status := http.StatusInternalServerError
	if s.next == "success" {
		status = http.StatusOK
	}
	s.next = "success"
	return upstream.Exchange{Reply: &event.Reply{Status: status}}
}

func (s *stagedN8n) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	execution := func(i int) string {
		h := s.origins[i].Header
		return fmt.Sprintf(`{"id":"%d","status":%q,"mode":"webhook","workflowId":"w","data":{"resultData":{"runData":{"Hook":[{"data":{"main":[[{"json":`+
			`{"headers":{"hookguard-event-id":%q,"hookguard-attempt":%q}}}]]}}]}}}}`, i+1, s.states[i], h.Get(delivery.HeaderEventID), h.Get(delivery.HeaderAttempt))
	}
	switch id, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/api/v1/executions/")); {
	case s.refuse:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodPost:
		// The resume's answer is lost, and it leaves no execution.
		s.resumes++
		w.WriteHeader(http.StatusBadGateway)
	case id > 0:
		fmt.Fprint(w, execution(id-1))
	default:
		var list []string
		for i, state := range s.states {
			if state != "unsaved" && (state == "running") == (r.URL.Query().Get("status") == "running") {
				list = append(list, execution(i))
			}
		}
		fmt.Fprintf(w, `{"data":[%s],"nextCursor":null}`, strings.Join(list, ","))
	}
	return w.Result(), nil
}

func (s *stagedN8n) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (f *fixture) stage(first string) *stagedN8n {
	s := &stagedN8n{next: first}
	f.route.Upstream, f.route.Wait, f.N8n = s, 0, n8n.NewClient("http://n8n.test", "key", s)
	f.Start()
	return s
}

func TestAResumeWithoutAnAnswerIsNeverRepeated(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage("error")
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(retrypolicy.CauseInterrupted, f.get(id).Cause)
		_, err := f.engine().Operator.Decide(f.Context(), id, event.Decision{Action: event.Replay}, false)
		f.NoError(err)
		pass(time.Minute)
		f.Equal(event.Resent, f.get(id).LastAttempt().Via)
		f.Equal(1, s.resumes)
	})
}

func TestACrashedRunIsResentOnlyIfThatIsSafe(t *testing.T) {
	for safe, want := range map[bool]event.State{true: event.Delivered, false: event.Dead} {
		t.Run(string(want), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.SafeWorkflows = map[string]bool{"w": safe}
				s := f.stage("crashed")
				id := f.post("k", "").ID
				pass(time.Minute)
				f.Equal(want, f.get(id).State)
				f.Zero(s.resumes)
			})
		})
	}
}

func TestARunThatOutlastsItsLastAttemptTroublesNobody(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		s := f.stage("running")
		id := f.post("k", "").ID
		pass(10 * time.Minute)
		s.change(func() { s.states[0] = "success" })
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(id).State)
		f.Empty(f.logs.FilterMessage("dead letter").All())
	})
}

func TestNothingIsResentWhileTheKeyIsRefused(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage("unsaved")
		s.change(func() { s.refuse = true })
		id := f.post("k", "").ID
		pass(10 * time.Minute)
		f.Equal(event.Pending, f.get(id).State)
		s.change(func() { s.refuse = false })
		pass(time.Minute)
		f.Equal(event.Resent, f.get(id).LastAttempt().Via)
		f.Len(s.states, 2)
	})
}

func TestAForcedReplayIgnoresTheEarlierSuccess(t *testing.T) {
	scenario(t, func(f *fixture) {
		s := f.stage("success")
		id := f.post("k", "").ID
		pass(time.Second)
		s.change(func() { s.next = "unsaved" })
		_, err := f.engine().Operator.Decide(f.Context(), id, event.Decision{Action: event.Replay}, true)
		f.NoError(err)
		pass(time.Minute)
		f.Equal([]string{"success", "unsaved", "success"}, s.states)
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
		f.stage("success")
		f.post("k", "")
		pass(time.Second)
		answer, err := n8nrun.AcceptReport(f.engine().Receiver, reports, event.Fault{Execution: "1", Workflow: "another"}, event.Request{})
		f.NoError(err)
		pass(time.Minute)
		f.Equal(event.Dead, f.get(answer.ID).State)
	})
}
