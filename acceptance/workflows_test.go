package acceptance

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// errorReport is an Error Trigger's payload for a failed HTTP node, with that call's private data.
func errorReport(execution, status, description string) string {
	return fmt.Sprintf(`{
		"execution": {"id": %q, "mode": "trigger", "lastNodeExecuted": "Create contact", "error": {
			"name": "NodeApiError", "message": "The call failed", "httpCode": %q, "description": %q,
			"context": {"request": {"headers": {"authorization": "Bearer callsandpiper"}, "body": {"name": "Wilhelmina"}}}
		}},
		"workflow": {"id": "wf1", "name": "Lead intake"}
	}`, execution, status, description)
}

func TestErrorReports(t *testing.T) {
	t.Parallel()
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		ch := startChannel(t)
		c := kit.StartCaddy(t, kit.Config{App: lines(store.Line, "triage rules", ch.line(), noGrouping), Site: takeReports})
		report := errorReport("41", "529", "Overloaded")

		wantProblem(t, c.Post(reportsPath, report), http.StatusUnauthorized, "token")
		wantProblem(t, c.Post(reportsPath, report, "Authorization: Bearer wrong"), http.StatusUnauthorized, "token")
		wantProblem(t, c.Post(reportsPath, "prose", withToken), http.StatusBadRequest, "json")
		assert.Empty(t, c.Events(reportsRoute, ""))

		id := c.Post(reportsPath, report, withToken).Want(t, http.StatusAccepted, "queued").Ack(t).ID
		assert.Equal(t, id, c.Post(reportsPath, report, withToken).Ack(t).ID)
		ch.await("wf1")
		ch.flush(c)
		message := ch.only("wf1")
		assert.Equal(t, "41", message.ExecutionID)
		assert.Equal(t, "TRANSIENT", message.Verdict.Category)
		assert.Contains(t, message.Tried, `workflow "wf1" is not retry_safe`)
		assert.Regexp(t, "Lead intake.*Create contact", message.Title)

		for _, partial := range []string{
			`{}`,
			`{"execution":{"id":"42"}}`,
			`{"execution":{"id":43,"error":null},"workflow":null}`,
			`{"trigger":{"error":{"message":"can't poll"},"mode":"trigger"},"workflow":{"id":"wf2"}}`,
		} {
			id := c.Post(reportsPath, partial, withToken).Want(t, http.StatusAccepted, "queued").Ack(t).ID
			kit.Eventually(t, "an alert on "+partial, func() bool {
				all := ch.messages(reportsRoute)
				return all[len(all)-1].EventID == id
			})
		}
	})
}

func TestSeen(t *testing.T) {
	t.Parallel()
	type sighting struct {
		Duplicate *bool     `json:"duplicate"`
		FirstSeen time.Time `json:"first_seen"`
	}
	kit.EachStore(t, func(t *testing.T, store kit.Store) {
		c := kit.StartCaddy(t, kit.Config{App: store.Line, Site: seenSite})
		read := func(answer kit.Answer) (s sighting) {
			require.Equal(t, http.StatusOK, answer.Code, answer)
			answer.Decode(t, &s)
			require.NotNil(t, s.Duplicate, answer)
			return s
		}
		wantProblem(t, c.Post("/seen", `{"key":"a"}`), http.StatusUnauthorized, "token")
		wantProblem(t, c.Post("/seen", `{}`, withToken), http.StatusBadRequest, "key")

		first := read(c.Post("/seen", `{"key":"a"}`, withToken))
		assert.False(t, *first.Duplicate)
		assert.WithinDuration(t, time.Now(), first.FirstSeen, time.Minute)

		answers := make([]kit.Answer, 100)
		var wg sync.WaitGroup
		for i := range answers {
			request := c.Request(http.MethodPost, "/seen", `{"key":"b"}`, withToken)
			wg.Go(func() {
				var err error
				answers[i], err = kit.Try(request)
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		var fresh int
		for _, answer := range answers {
			s := read(answer)
			assert.Equal(t, read(answers[0]).FirstSeen, s.FirstSeen)
			if !*s.Duplicate {
				fresh++
			}
		}
		assert.Equal(t, 1, fresh)

		assert.Equal(t, sighting{new(true), first.FirstSeen}, read(c.Post("/seen", `{"key":"a"}`, withToken)))
	})
}
