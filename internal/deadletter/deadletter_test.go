package deadletter

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/triage"
)

// noRuns knows of no execution.
type noRuns struct{}

func (noRuns) Settle(*route.Route, *event.Event) bool        { return false }
func (noRuns) RetrySafe(r *route.Route, _ *event.Event) bool { return r.RetrySafe }

func start(r *workertest.Rig, alerts *alert.Alerter) {
	rules, err := triage.NewRules()
	r.NoError(err)
	notifier := &Notifier{Client: r.Client, Alerts: alerts}
	r.Pool.Handlers = [event.Tasks]worker.Handler{
		event.TriageTask: (&Triager{Client: r.Client, Senders: new(delivery.Senders), Runs: noRuns{}, Judge: rules, Gate: triage.DefaultGate()}).Triage,
		event.AlertTask:  notifier.Alert, event.OnFailureTask: notifier.OnFailure,
	}
	r.Pool.Damaged = Quarantine{Client: r.Client, Routes: r.Routes}.Take
	r.Dispatch()
}

func TestAFailureDiesAlertsAndReachesOnFailure(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		inbox := new(workertest.Inbox)
		r.Route.OnFailure = r.Upstream
		r.Upstream.Play(workertest.Step{Status: 500}, workertest.Step{Status: 200})
		id := r.Admit(workertest.Failed("k", 500))
		start(r, r.Alerter(inbox))
		workertest.Pass(time.Hour)
		r.Equal(event.Dead, r.Get(id).State)
		r.Equal([]string{"attempts_exhausted"}, inbox.Take())
		r.Equal(2, r.Upstream.Count())
	})
}

func TestTriageRetriesNoEventWhoseCopyHasRun(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.RetrySafe = true
		superseded := workertest.Failed("superseded", 529)
		superseded.Superseded = true
		ids := map[event.ID]event.State{r.Admit(workertest.Failed("alone", 529)): event.Pending, r.Admit(superseded): event.Dead}
		start(r, r.Alerter(new(workertest.Inbox)))
		workertest.Pass(time.Second)
		for id, want := range ids {
			r.Equal(want, r.Get(id).State)
		}
	})
}

func TestAnAttemptThatWasCutOffKeepsADamagedEventItsKey(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		for key, expired := range map[string]bool{"cut off": true, "never sent": false} {
			ev := r.Get(r.Admit(workertest.NewEvent(key)))
			ev.Damage = event.DamagedBody
			Quarantine{Client: r.Client}.Take(r.Route, store.Job{Event: ev, Expired: expired})
			r.Equal(event.CauseCorrupt, r.Get(ev.ID).Cause)
			holder, err := r.Client.Holder(r.Context(), "r", ev.KeyHash)
			r.NoError(err)
			r.Equal(expired, holder != nil, key)
		}
	})
}

// lostShard has lost the shard with the records.
type lostShard struct{ store.Records }

func (lostShard) Load(context.Context, idempotency.Digest) (string, error) {
	return "", errors.New("the shard is down")
}

func TestAnAlertThatCannotBeStoredGoesOutFromMemoryOnce(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		inbox := new(workertest.Inbox)
		alerts := alert.NewAlerter(lostShard{}, new(alert.Memory), alert.Config{Channels: inbox.Channels(), Interval: time.Second})
		r.Pool.Group.Go(alerts.Run)
		id := r.Admit(workertest.Dead("k"))
		start(r, alerts)
		workertest.Pass(5 * time.Minute)
		r.Equal([]string{"attempts_exhausted"}, inbox.Take())
		r.False(r.Get(id).Progress.Alerted, "memory may be lost, so the alert is still to be stored")
	})
}
