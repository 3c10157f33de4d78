package engine

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
)

func TestN8nStartingUpSpendsNoAttempt(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.Attempts = 1
		f.upstream.Play(refuse, startingUp, notFound, notFound, ok)
		f.Start()
		answer := f.post("k", "")
		f.Equal(delivery.Queued, answer.Result)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(answer.ID).State)
		f.Equal(5, f.upstream.Count())
		f.Equal("1", f.upstream.Calls()[4].Header.Get(delivery.HeaderAttempt))
	})
}

func TestAPathThatStays404DiesAndReleasesItsKey(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(notFound)
		f.Start()
		began := time.Now()
		id := f.post("k", "").ID
		pass(5*time.Minute - time.Since(began) - time.Second)
		f.Equal(event.Pending, f.get(id).State)
		pass(2 * time.Second)
		f.Equal(retrypolicy.CauseUnrouted, f.get(id).Cause)

		f.upstream.Play(ok)
		f.Equal(delivery.Delivered, f.post("k", "").Result)
		_, err := f.engine().Operator.Decide(f.Context(), id, event.Decision{Action: event.Replay}, false)
		f.ErrorIs(err, store.ErrKeyTaken)
	})
}

func TestASenderIsNotKeptWaitingForAnAttemptThatComesTooLate(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(step{Status: 429, RetryAfter: "1800"}, ok)
		f.Start()
		began := time.Now()
		answer := f.post("k", "")
		f.Equal(delivery.Queued, answer.Result)
		f.Zero(time.Since(began))
		pass(1799 * time.Second)
		f.Equal(1, f.upstream.Count())
		pass(2 * time.Second)
		f.Equal(event.Delivered, f.get(answer.ID).State)
	})
}

func TestAtMostOnceNeverResendsAfterATimeout(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.upstream.Play(refuse, step{Status: 200, Takes: time.Hour})
		f.Start()
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(retrypolicy.CauseMayHaveRun, f.get(id).Cause)
		f.Equal(delivery.Duplicate, f.post("k", "").Result)
		f.Equal(2, f.upstream.Count())
	})
}

func TestARejectionIsKeptUnlessNobodyWasPromisedAnything(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Start()
		f.upstream.Play(step{Status: 400})
		_, err := f.faults.Get(f.Context(), f.post("forgotten", "").ID)
		f.ErrorIs(err, store.ErrNotFound)

		f.upstream.Play(broken, step{Status: 400})
		ran := f.post("ran", "")
		f.Equal(400, ran.Reply.Status)

		f.upstream.Play(step{Status: 400, Takes: 9 * time.Second})
		late := f.post("late", "")
		f.Equal(delivery.Queued, late.Result)

		f.upstream.Play(step{Status: 400, Takes: 2 * time.Second})
		time.AfterFunc(time.Second, func() { f.post("copied", "") })
		copied := f.post("copied", "")

		pass(time.Minute)
		for _, answer := range []delivery.Answer{ran, late, copied} {
			f.Equal(event.Dead, f.get(answer.ID).State)
		}
	})
}

func TestTheBreakerProbesADownUpstreamEverySecond(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Wait = 0
		f.upstream.Play(refuse)
		f.Start()
		for i := range 8 {
			f.post(strconv.Itoa(i), "")
		}
		pass(5 * time.Minute)
		before := f.upstream.Count()
		pass(30 * time.Second)
		f.Equal(30, f.upstream.Count()-before)
		f.upstream.Play(ok)
		pass(3 * time.Second)
		stats, err := f.faults.Stats(f.Context(), "r")
		f.NoError(err)
		f.EqualValues(8, stats.States[event.Delivered])
	})
}

func TestAnOwnerThatLostItsLeaseCanStillReportADelivery(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.faults.deaf.Store(true)
		f.upstream.Play(step{Status: 200, Takes: 50 * time.Second})
		f.Start()
		id := f.post("k", "").ID
		pass(35 * time.Second)
		f.Equal(event.Dead, f.get(id).State)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(id).State)
		f.Len(f.get(id).Progress.Attempts, 2)
	})
}

func TestAResultOutlastsAStoreOutage(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(step{Status: 200, Takes: time.Second})
		f.Start()
		pass(time.Minute)
		f.faults.down.Store(true)
		answer := f.post("k", "")
		f.Equal(delivery.Delivered, answer.Result)
		pass(10 * time.Minute)
		f.faults.down.Store(false)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(answer.ID).State)
		f.Equal(1, f.upstream.Count())
	})
}

func TestConflictsAreKeptOncePerBodyAndNeverRunTwice(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Window = time.Minute
		f.upstream.Play(ok)
		f.Start()
		f.post("k", "first")
		second, third := f.post("k", "second"), f.post("k", "third")
		f.Equal(delivery.Conflict, second.Result)
		f.Equal(second, f.post("k", "second"))
		f.NotEqual(second.ID, third.ID)
		f.Equal(1, f.upstream.Count())

		pass(2 * time.Minute)
		f.Equal(delivery.Delivered, f.post("k", "second").Result)
		_, err := f.engine().Operator.Decide(f.Context(), second.ID, event.Decision{Action: event.Replay}, false)
		f.ErrorIs(err, store.ErrKeyTaken)

		pass(2 * time.Minute)
		_, err = f.engine().Operator.Decide(f.Context(), third.ID, event.Decision{Action: event.Replay}, false)
		f.NoError(err)
		pass(time.Second)
		f.Equal(delivery.Duplicate, f.post("k", "third").Result)
		f.Equal(3, f.upstream.Count())
	})
}

func TestOnFailureIsRetriedAndNothingPrivateIsLogged(t *testing.T) {
	scenario(t, func(f *fixture) {
		handler := new(workertest.Script)
		handler.Play(startingUp, broken, ok)
		f.route.OnFailure = handler
		f.upstream.Play(step{Status: 500, Body: "can't bill Marchetti with hunter2"})
		f.Start()
		id := f.post("k", `{"name":"Marchetti"}`).ID
		pass(10 * time.Minute)
		f.Equal(3, handler.Count())
		f.Equal("can't bill [redacted] with [redacted]", f.get(id).LastAttempt().Error)
		f.NotRegexp("Marchetti|hunter2", fmt.Sprint(f.logs.All()))
	})
}

func TestAnAdmissionThatLandsUnansweredIsStillAttempted(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.upstream.Play(ok)
		f.Start()
		f.faults.loseAdmit.Store(true)
		_, err := f.engine().Receiver.Accept(f.Context(), f.route, arrival("k", ""))
		f.Error(err)
		id := f.post("k", "").ID
		pass(2 * time.Minute)
		f.Equal(event.Delivered, f.get(id).State)
		f.Equal(1, f.upstream.Count())
	})
}

func TestAReplayWhoseCommandIsResentRunsOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(ok)
		f.Start()
		id := f.post("k", "").ID
		f.faults.repeatApply.Store(true)
		_, err := f.engine().Operator.Decide(f.Context(), id, event.Decision{Action: event.Replay}, true)
		f.NoError(err)
		pass(time.Minute)
		f.Equal(2, f.upstream.Count())
	})
}

func TestA500ThatIsNotRetriedStillKeepsItsKey(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Classifier.RetryOn = []int{529}
		f.upstream.Play(broken)
		f.Start()
		f.Equal(delivery.Rejected, f.post("k", "").Result)
		f.Equal(delivery.Duplicate, f.post("k", "").Result)
	})
}

func TestAReservationThatLandsUnansweredIsTakenBack(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.loseSwap.Store(true)
		_, err := f.engine().Seen.Check(idempotency.Sum("k"), time.Hour)
		f.Error(err)
		pass(time.Second)
		sighting, err := f.engine().Seen.Check(idempotency.Sum("k"), time.Hour)
		f.NoError(err)
		f.False(sighting.Duplicate)
	})
}

func TestACopyOfARejectedAPIRequestIsNeverAcknowledged(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.APIClients, f.route.MaxReply = true, 1
		f.upstream.Play(step{Status: 402, Body: "too long to store"})
		f.post("k", "")
		f.Equal(402, f.post("k", "").Reply.Status)
		stranger := arrival("k", "")
		stranger.Sender[0] = 1
		answer, err := f.engine().Receiver.Accept(f.Context(), f.route, stranger)
		f.NoError(err)
		f.Equal(402, answer.Reply.Status)
	})
}

func TestAReplayedConflictStillNeedsItsApproval(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(ok)
		f.Start()
		f.post("k", "first")
		refund := arrival("k", "second")
		refund.Hold = true
		answer, err := f.engine().Receiver.Accept(f.Context(), f.route, refund)
		f.NoError(err)
		for i, action := range []event.Action{event.Replay, event.Approve} {
			_, err = f.engine().Operator.Decide(f.Context(), answer.ID, event.Decision{Action: action}, false)
			f.NoError(err)
			pass(time.Minute)
			f.Equal(1+i, f.upstream.Count())
		}
	})
}
