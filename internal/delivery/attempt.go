package delivery

import (
	"cmp"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/internal/worker"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Outcome is how one attempt ended.
type Outcome struct {
	retrypolicy.Outcome
	Via event.Via
	// Health is what the breaker is told.
	Health retrypolicy.Signal
	// Execution names the run that was looked at or resumed.
	Execution string
	// Problem is redacted.
	Problem string
	// StartOver, which comes alone, gives up on the event's run so far and has it sent again.
	StartOver bool
	// UnderWay, with the class Running, means that Execution is the event's own, and can be followed.
	UnderWay bool
	// Hopeless means that no further attempt would cure the failure.
	Hopeless bool

	// early marks n8n's answer to a workflow that it has only started.
	early bool
	// unrun marks its answer to a request for which a trigger has started nothing.
	unrun bool
	// reply is nil unless the whole reply is at hand.
	reply     *event.Reply
	requestID string
	// stream, if set, has taken the reply to the sender. It ends once the result is stored, so that a copy then finds that.
	stream *upstream.Stream
	broken bool
	// overdue means that the call is still open, and abandoned that hookguard has ended it unanswered.
	overdue, abandoned bool
}

// Resumer can carry on a run that an earlier attempt began.
type Resumer interface {
	// Resume is the attempt for such an event. It reports false if the event should be sent instead.
	Resume(*route.Route, *event.Event) (Outcome, bool)
	// Resumes reports whether it looks for the runs of a route's events.
	Resumes(*route.Route) bool
}

// Deliverer makes attempts.
type Deliverer struct {
	Client  *worker.Client
	Senders *Senders
	Traffic Counter
	// Resumer and Follower may be nil.
	Resumer  Resumer
	Follower Follower
	Notices  *notice.Board
	// Exit is closed when the process can't wait for calls in overtime any longer.
	Exit <-chan struct{}
}

// Attempt tries a leased event once and stores what follows.
func (d *Deliverer) Attempt(r *route.Route, job store.Job) {
	ev := job.Event
	w := d.Senders.find(ev.ID)
	if w != nil {
		w.local.Store(true)
		defer w.local.Store(false)
	}

	if cause := afterOvertime(r, ev); cause != "" {
		d.giveUp(r, ev, Outcome{}, cause)
		return
	}
	began := time.Now()
	if o, tried := d.tryUnsent(r, job); tried {
		d.record(r, job, began, o)
		return
	}
	if d.Client.LostLease(r, ev, began) {
		return // the search for an earlier run was slow, and whoever has taken over may have sent the event since
	}
	c := call{route: r, event: ev, exit: d.Exit}
	if w != nil {
		c.senders = d.Senders
	}
	via, id, size, late := event.Sent, ev.ID, ev.Size, false
	if ev.Progress.PossibleRuns > 0 {
		via = event.Resent
	}
	if !r.BestEffort && (d.Resumer == nil || !d.Resumer.Resumes(r)) {
		c.overdue = func() {
			o := overdue(r)
			o.Via, late = via, true
			d.record(r, job, began, o)
		}
	}
	o := c.send()
	defer o.stream.Close(o.broken)
	o.Via, o.Health = via, o.Signal()
	if o.broken {
		d.Client.Log.Warn("the upstream's answer broke off", zap.String("event_id", string(id)), zap.String("route", r.Name), zap.Int("status", o.Status))
	}
	switch hung := r.TimeoutIsChosen && time.Since(began) >= r.Timeout+r.Overtime; {
	case !late:
		d.record(r, job, began, o)
	case !o.abandoned, hung:
		d.answerLate(r, id, size, began, o)
	}
}

// record adds an attempt to the event's history, and stores what follows.
func (d *Deliverer) record(r *route.Route, job store.Job, began time.Time, o Outcome) {
	ev, now := job.Event, time.Now()
	if o.StartOver {
		// Stored before the send, or a crash would leave the event looking at its old run.
		d.Client.Save(r, event.StartOver(*ev, now.UTC()))
		return
	}
	if o.unrun {
		d.Notices.Post(notice.Notice{
			Route: r.Name,
			What:  "the trigger at " + ev.PathName() + " has taken an event and started nothing, as it does for one that it filters out, or whose signature it finds wrong. Such events count as delivered",
			Fix:   `Check the secret in the trigger's credential. If it filters nothing, give the path a route whose success block has the line: body "Workflow was started"`,
		}, d.Client.Log)
	}
	followed := d.leavesRunning(r, o)
	d.time(r, o, now.Sub(began))
	if followed {
		o.Class, o.Problem = retrypolicy.Running, ""
	}
	ev.Record(event.Attempt{
		At: began.UTC(), Via: o.Via, Execution: o.Execution, Outcome: o.Class, Status: o.Status,
		DurationMS: now.Sub(began).Milliseconds(), RequestID: o.requestID, Error: o.Problem, Unsure: o.Unsure, Overdue: o.overdue,
	})
	if ev.Progress.JustRetried() {
		d.Traffic.CountTotals(r.Name, report.Counts{Retried: ev.Progress.Links.Weight()})
	}
	if followed {
		d.Follow(r, ev, o)
	} else {
		d.decide(r, ev, o, job.Probe)
	}
}

// decide counts the outcome of the event's last attempt, and stores what follows from it.
func (d *Deliverer) decide(r *route.Route, ev *event.Event, o Outcome, probe bool) {
	if r.BestEffort && o.Class != retrypolicy.Delivered {
		// Under an outcome of its own, so that no rule on errors alerts.
		d.Client.Metrics.Attempts.WithLabelValues(r.Name, "dropped").Inc()
		d.Client.Log.Debug("attempt failed; dropping a best_effort copy", aboutAttempt(ev, o)...)
		d.Client.Save(r, event.Drop(*ev))
		return
	}
	d.Client.Metrics.Attempts.WithLabelValues(r.Name, string(o.Class)).Inc()
	decision := r.Policy.Decide(&ev.Progress.Round, o.Outcome, time.Now().UTC())
	switch {
	case o.Hopeless:
		d.giveUp(r, ev, o, event.CauseWorkflowFailed)
	case decision.Retry:
		if probe && o.Class == retrypolicy.Unavailable {
			// Something must be due for the next probe. The breaker sets the pace.
			decision.Delay = min(decision.Delay, retrypolicy.DownProbeInterval)
		}
		d.retry(r, ev, o, decision.Delay)
	case decision.GiveUp != "":
		d.giveUp(r, ev, o, decision.GiveUp)
	default:
		d.Finish(r, ev, o)
	}
}

// tryUnsent makes the attempts that send nothing. It reports false if the event is to be sent.
func (d *Deliverer) tryUnsent(r *route.Route, job store.Job) (Outcome, bool) {
	if job.Expired {
		cutOff := event.CutOff(time.Time{})
		return Outcome{Outcome: retrypolicy.Outcome{Class: cutOff.Outcome}, Problem: cutOff.Error}, true
	}
	if d.Resumer == nil {
		return Outcome{}, false
	}
	return d.Resumer.Resume(r, job.Event)
}

// time notes how the upstream has answered, whatever becomes of a run afterwards.
func (d *Deliverer) time(r *route.Route, o Outcome, took time.Duration) {
	if o.Class == retrypolicy.Running {
		return
	}
	if o.Via == "" || o.Via == event.Checked || o.Class == retrypolicy.Unavailable {
		took = 0
	} else {
		d.Client.Metrics.AttemptTime.WithLabelValues(r.Name).Observe(took.Seconds())
	}
	d.Traffic.CountAttempt(r.Name, o.Class == retrypolicy.Delivered, took)
}

// aboutAttempt leaves out what a reply said, since logs travel further than the store.
func aboutAttempt(ev *event.Event, o Outcome, more ...zap.Field) []zap.Field {
	more = append(more, zap.String("outcome", string(o.Class)), zap.Int("status", o.Status),
		zap.String("via", string(o.Via)), zap.Int("attempt", ev.AttemptCount), zap.String("request_id", o.requestID))
	if o.Status == 0 && o.Problem != "" {
		more = append(more, zap.String("reason", o.Problem))
	}
	return worker.About(ev, more...)
}

func (d *Deliverer) retry(r *route.Route, ev *event.Event, o Outcome, delay time.Duration) {
	d.Client.Log.Warn("attempt failed; will retry", aboutAttempt(ev, o, zap.Duration("retry_in", delay))...)
	postpone := func() { d.Senders.Postpone(ev.ID, delay) }
	defer postpone()
	c := r.Change(event.Retry(*ev, delay))
	c.Signal = o.Health
	if _, err := d.Client.Commit(r, c, postpone); err != nil {
		d.Client.LogDropped(ev, err)
	}
}

func (d *Deliverer) giveUp(r *route.Route, ev *event.Event, o Outcome, cause retrypolicy.Cause) {
	c := r.Change(event.GiveUp(*ev, cause))
	if r.KeepKeys {
		c.Key = event.KeepKey
	}
	relay := func() {}
	// The sender is taken before the change, so that it can't get a 2xx for an event that is forgotten.
	if w := d.senderOfRejected(ev, o); w != nil {
		reply := cmp.Or(o.reply, &event.Reply{Status: o.Status})
		relay = sync.OnceFunc(func() { w.answer <- Answer{Result: Rejected, ID: ev.ID, Reply: reply} })
		// Under on_dead hold, the rest of its group must not go on without it.
		c.Forget = ev.Progress.PossibleRuns == 0 && (!r.Limits.HoldDead || !ev.Grouped())
		if c.Forget && r.APIClients && isVerdict(o.Status) {
			c = r.Change(event.Reject(*ev))
			c.Reply = cmp.Or(storable(r, reply), &event.Reply{Status: o.Status})
		}
	}
	c.Signal = o.Health
	applied, err := d.Client.Commit(r, c, relay)
	relay()
	switch {
	case err != nil:
		d.Client.LogDropped(ev, err)
	case applied.Forgotten, c.Event.State.Finished():
		d.Client.Log.Info("the upstream rejected the event, and its sender was told", aboutAttempt(ev, o)...)
	default:
		d.Client.Log.Warn("attempt failed; giving up", aboutAttempt(ev, o, zap.String("cause", string(cause)))...)
	}
}

func (d *Deliverer) senderOfRejected(ev *event.Event, o Outcome) *sender {
	if o.Class != retrypolicy.Rejected {
		return nil
	}
	return d.Senders.take(ev.ID)
}

// isVerdict tells an API's verdict on a request from a refusal to look at it, which a client may cure and try again.
func isVerdict(status int) bool {
	return status/100 == 4 && status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusTooManyRequests
}

// Finish stores a delivery, which is the event's last attempt. It does so even
// after the lease was lost, since any other state could run the event again.
func (d *Deliverer) Finish(r *route.Route, ev *event.Event, o Outcome) {
	id, delivery := ev.ID, ev.LastAttempt()
	tell := func() { d.Senders.answerDelivered(id, o) }
	defer tell()
	level := zap.InfoLevel
	if ev.AttemptCount == 1 {
		level = zap.DebugLevel
	}
	if line := d.Client.Log.Check(level, "delivered"); line != nil {
		line.Write(aboutAttempt(ev, o)...)
	}
	reply, followed := storable(r, o.reply), ev.State == event.Running
	if o.reply == nil && ev.Progress.Run.Answered {
		reply = d.firstAnswer(ev)
	}
	for {
		c := r.Change(event.Deliver(*ev))
		c.Signal, c.Reply = o.Health, reply
		// The end of a followed run is found again by the next look.
		if _, err := d.Client.Commit(r, c, tell); !errors.Is(err, store.ErrStale) || followed {
			return
		}
		current, err := d.Client.Fetch(id, ev.Size, tell)
		if err != nil || current.State == event.Delivered || current.LastAttempt().At.Equal(delivery.At) {
			return
		}
		ev = current
		ev.Record(delivery)
	}
}
