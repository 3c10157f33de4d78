package delivery

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

type uncounted struct{}

func (uncounted) CountEvent(*event.Event)                  {}
func (uncounted) CountRefusal(string, Refusal)             {}
func (uncounted) CountMatch(string)                        {}
func (uncounted) CountTotals(string, report.Counts)        {}
func (uncounted) CountRequest(string)                      {}
func (uncounted) CountAttempt(string, bool, time.Duration) {}

// start runs delivery alone, and returns a way to post to it.
func start(r *workertest.Rig, resumer Resumer) (post func(key string) Answer) {
	return startAs(r, resumer, Arrival{})
}

// startAs posts arrivals that are like the given one.
func startAs(r *workertest.Rig, resumer Resumer, like Arrival) (post func(key string) Answer) {
	senders := new(Senders)
	r.Pool.Handlers[event.AttemptTask] = (&Deliverer{Client: r.Client, Senders: senders, Traffic: uncounted{}, Resumer: resumer, Notices: new(notice.Board)}).Attempt
	r.Dispatch()
	receiver := &Receiver{Pool: r.Pool, Senders: senders, Traffic: uncounted{}}
	return func(key string) Answer {
		a := like
		a.Identity, a.Request = idempotency.Identity{Key: key, Slot: idempotency.Sum(key)}, event.Request{Header: http.Header{}}
		answer, err := receiver.Accept(r.Context(), r.Route, a)
		r.NoError(err)
		return answer
	}
}

func TestARetryIsDeliveredAndItsCopyGetsTheReply(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Upstream.Play(workertest.Step{Status: 529}, workertest.Step{Status: 201, Body: "made"})
		post := start(r, nil)
		r.Equal(Delivered, post("k").Result)
		again := post("k")
		r.Equal(Duplicate, again.Result)
		r.Equal("made", string(again.Reply.Body))
		r.Equal(2, r.Upstream.Count())
	})
}

func TestASecondClickOnAFormGetsTheReplyToTheFirst(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Upstream.Play(workertest.Step{Status: 200, Body: "thanks", Takes: 3 * time.Second}, workertest.Step{Status: 200, Takes: 30 * time.Second})
		click := startAs(r, nil, Arrival{NeedsReply: true})
		for key, want := range []*event.Reply{{Status: 200, Header: http.Header{"Retry-After": {""}}, Body: []byte("thanks")}, nil} {
			go click(strconv.Itoa(key))
			workertest.Pass(time.Second)
			began := time.Now()
			second := click(strconv.Itoa(key))
			r.Equal(Duplicate, second.Result)
			r.Equal(want, second.Reply)
			r.LessOrEqual(time.Since(began), r.Route.Wait)
		}
		r.Equal(2, r.Upstream.Count())
	})
}

func TestAnExhaustedEventIsLeftForTriage(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Upstream.Play(workertest.Step{Status: 500})
		id := start(r, nil)("k").ID
		workertest.Pass(time.Hour)
		r.Equal(event.Triaging, r.Get(id).State)
		r.Equal(r.Route.Policy.Attempts, r.Upstream.Count())
	})
}

func TestADamagedKeyNeverPassesForAStoredCopy(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		receiver := &Receiver{Pool: r.Pool, Traffic: uncounted{}}
		sent, spooled := workertest.NewEvent("sent"), workertest.NewEvent("spooled")
		report := event.AsReport(*workertest.NewEvent("report"), event.Fault{Execution: "7"}).Event
		for _, ev := range []*event.Event{sent, spooled, report} {
			r.DamageKey(r.Client, ev.KeyHash)
			r.DamageKey(r.Client, ev.ConflictHash())
		}

		r.NoError(receiver.AcceptSpooled(r.Route, spooled))
		_, err := receiver.Enqueue(r.Route, report)
		r.NoError(err)
		kept := []event.ID{start(r, nil)("sent").ID, spooled.ID, report.ID}
		for _, id := range kept {
			r.Equal(event.CauseConflict, r.Get(id).Cause)
		}
	})
}

type finishesEarlierRuns struct{}

func (finishesEarlierRuns) Resume(_ *route.Route, ev *event.Event) (Outcome, bool) {
	return Outcome{Outcome: retrypolicy.Outcome{Class: retrypolicy.Delivered}, Via: event.Resumed, Execution: "7"}, ev.Progress.PossibleRuns > 0
}

func TestAResumerTakesThePlaceOfASend(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Upstream.Play(workertest.Step{Status: 500})
		answer := start(r, finishesEarlierRuns{})("k")
		r.Equal(Delivered, answer.Result)
		r.Equal("7", r.Get(answer.ID).LastAttempt().Execution)
		r.Equal(1, r.Upstream.Count())
	})
}

func (finishesEarlierRuns) Resumes(*route.Route) bool { return true }

// findsNoRunSlowly calls meanwhile, and then has the event sent.
type findsNoRunSlowly struct {
	finishesEarlierRuns
	meanwhile func(*event.Event)
}

func (f findsNoRunSlowly) Resume(r *route.Route, ev *event.Event) (Outcome, bool) {
	time.Sleep(r.Limits.Lease)
	f.meanwhile(ev)
	return Outcome{}, false
}

func TestAnEventIsSentAfterASlowSearchOnlyIfItIsStillLeased(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Upstream.Play(workertest.Step{Status: 200})
		post := start(r, findsNoRunSlowly{meanwhile: func(ev *event.Event) {
			if ev.Key == "taken over" {
				r.Client.Save(r.Route, event.Deliver(*ev))
			}
		}})
		for sends, key := range []string{"taken over", "kept"} {
			id := post(key).ID
			workertest.Pass(2 * r.Route.Limits.Lease)
			r.Equal(event.Delivered, r.Get(id).State)
			r.Equal(sends, r.Upstream.Count(), key)
		}
	})
}
