package n8nrun

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

// oneExecution is an n8n whose only execution, of the given event, has the given status. A resume succeeds.
type oneExecution struct {
	event   event.ID
	status  string
	resumes int
}

func (o *oneExecution) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	execution := fmt.Sprintf(`{"id":"1","status":%q,"mode":"webhook","data":{"resultData":{"runData":{"Hook":[{"data":{"main":[[{"json":`+
		`{"headers":{"hookguard-event-id":%q,"hookguard-attempt":"1"}}}]]}}]}}}}`, o.status, o.event)
	switch {
	case r.Method == http.MethodPost:
		o.resumes++
		fmt.Fprint(w, `{"id":"2","status":"success"}`)
	case strings.HasSuffix(r.URL.Path, "/1"):
		fmt.Fprint(w, execution)
	default:
		fmt.Fprintf(w, `{"data":[%s]}`, execution)
	}
	return w.Result(), nil
}

func TestWhatEachStatusOfAnExecutionCallsFor(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		alerts := r.Alerter(new(workertest.Inbox))
		for status, want := range map[string]retrypolicy.Class{
			"success": retrypolicy.Delivered, "error": retrypolicy.Delivered, "running": retrypolicy.Running, "crashed": retrypolicy.Interrupted,
		} {
			ev := workertest.Failed(status, 500)
			api := &oneExecution{event: ev.ID, status: status}
			xs := &Executions{Client: r.Client, Alerts: alerts, N8n: n8n.NewClient("http://n8n.test", "key", api)}
			outcome, handled := xs.Resume(r.Route, ev)
			r.True(handled)
			r.Equal(want, outcome.Class, status)
			xs.Resume(r.Route, ev)
			r.Equal(map[string]int{"error": 1}[status], api.resumes, "only a failure is resumed, and only once")

			_, handled = xs.Resume(r.Route, workertest.NewEvent("never sent"))
			r.False(handled)
		}
	})
}
