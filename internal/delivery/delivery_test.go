package delivery

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

func TestN8nStartingUpSpendsNoAttempt(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.Attempts = 1
		f.upstream.play(refuse, startingUp, notFound, notFound, ok)
		f.Start()
		answer := f.post("k", "")
		f.Equal(Queued, answer.Result)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(answer.ID).State)
		f.Equal(5, f.upstream.count())
		f.Equal("1", f.upstream.calls[4].Header.Get(HeaderAttempt))
	})
}

func TestAPathThatStays404DiesAndReleasesItsKey(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(notFound)
		f.Start()
		began := time.Now()
		id := f.post("k", "").ID
		pass(5*time.Minute - time.Since(began) - time.Second)
		f.Equal(event.Pending, f.get(id).State)
		pass(2 * time.Second)
		f.Equal(retrypolicy.CauseUnrouted, f.get(id).Cause)

		f.upstream.play(ok)
		f.Equal(Delivered, f.post("k", "").Result)
		_, err := f.Decide(f.Context(), id, event.Decision{Action: event.Replay}, false)
		f.ErrorIs(err, store.ErrSlotTaken)
	})
}

func TestASenderIsNotKeptWaitingForAnAttemptThatComesTooLate(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(step{status: 429, retryAfter: "1800"}, ok)
		f.Start()
		began := time.Now()
		answer := f.post("k", "")
		f.Equal(Queued, answer.Result)
		f.Zero(time.Since(began))
		pass(1799 * time.Second)
		f.Equal(1, f.upstream.count())
		pass(2 * time.Second)
		f.Equal(event.Delivered, f.get(answer.ID).State)
	})
}

func TestAtMostOnceNeverResendsAfterATimeout(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.upstream.play(refuse, step{status: 200, takes: time.Hour})
		f.Start()
		id := f.post("k", "").ID
		pass(5 * time.Minute)
		f.Equal(retrypolicy.CauseMayHaveRun, f.get(id).Cause)
		f.Equal(Duplicate, f.post("k", "").Result)
		f.Equal(2, f.upstream.count())
	})
}

func TestARejectionIsKeptUnlessNobodyWasPromisedAnything(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.Start()
		f.upstream.play(step{status: 400})
		_, err := f.store.Get(f.Context(), f.post("forgotten", "").ID)
		f.ErrorIs(err, store.ErrNotFound)

		f.upstream.play(broken, step{status: 400})
		ran := f.post("ran", "")
		f.Equal(400, ran.Reply.Status)

		f.upstream.play(step{status: 400, takes: 9 * time.Second})
		late := f.post("late", "")
		f.Equal(Queued, late.Result)

		f.upstream.play(step{status: 400, takes: 2 * time.Second})
		time.AfterFunc(time.Second, func() { f.post("copied", "") })
		copied := f.post("copied", "")

		pass(time.Minute)
		for _, answer := range []Answer{ran, late, copied} {
			f.Equal(event.Dead, f.get(answer.ID).State)
		}
	})
}

func TestTheBreakerProbesADownUpstreamEverySecond(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Wait = 0
		f.upstream.play(refuse)
		f.Start()
		for i := range 8 {
			f.post(strconv.Itoa(i), "")
		}
		pass(5 * time.Minute)
		before := f.upstream.count()
		pass(30 * time.Second)
		f.Equal(30, f.upstream.count()-before)
		f.upstream.play(ok)
		pass(3 * time.Second)
		stats, err := f.store.Stats(f.Context(), "r")
		f.NoError(err)
		f.EqualValues(8, stats.States[event.Delivered])
	})
}

func TestAnOwnerThatLostItsLeaseCanStillReportADelivery(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.faults.deaf.Store(true)
		f.upstream.play(step{status: 200, takes: 50 * time.Second})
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
		f.upstream.play(step{status: 200, takes: time.Second})
		f.Start()
		pass(time.Minute)
		f.faults.down.Store(true)
		answer := f.post("k", "")
		f.Equal(Delivered, answer.Result)
		pass(10 * time.Minute)
		f.faults.down.Store(false)
		pass(time.Minute)
		f.Equal(event.Delivered, f.get(answer.ID).State)
		f.Equal(1, f.upstream.count())
	})
}

func TestConflictsAreKeptOncePerBodyAndNeverRunTwice(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Window = time.Minute
		f.upstream.play(ok)
		f.Start()
		f.post("k", "first")
		second, third := f.post("k", "second"), f.post("k", "third")
		f.Equal(Conflict, second.Result)
		f.Equal(second, f.post("k", "second"))
		f.NotEqual(second.ID, third.ID)
		f.Equal(1, f.upstream.count())

		pass(2 * time.Minute)
		f.Equal(Delivered, f.post("k", "second").Result)
		_, err := f.Decide(f.Context(), second.ID, event.Decision{Action: event.Replay}, false)
		f.ErrorIs(err, store.ErrSlotTaken)

		pass(2 * time.Minute)
		_, err = f.Decide(f.Context(), third.ID, event.Decision{Action: event.Replay}, false)
		f.NoError(err)
		pass(time.Second)
		f.Equal(Duplicate, f.post("k", "third").Result)
		f.Equal(3, f.upstream.count())
	})
}

func TestOnFailureIsRetriedAndNothingPrivateIsLogged(t *testing.T) {
	scenario(t, func(f *fixture) {
		handler := &script{steps: []step{startingUp, broken, ok}}
		f.route.OnFailure = handler
		f.upstream.play(step{status: 500, body: "can't bill Marchetti with hunter2"})
		f.Start()
		id := f.post("k", `{"name":"Marchetti"}`).ID
		pass(10 * time.Minute)
		f.Equal(3, handler.count())
		f.Equal("can't bill [redacted] with [redacted]", f.get(id).LastAttempt().Error)
		f.NotRegexp("Marchetti|hunter2", fmt.Sprint(f.logs.All()))
	})
}

func TestAnAdmissionThatLandsUnansweredIsStillAttempted(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Policy.AtMostOnce = true
		f.upstream.play(ok)
		f.Start()
		f.faults.loseAdmit.Store(true)
		_, err := f.Accept(f.Context(), f.route, arrival("k", ""))
		f.Error(err)
		id := f.post("k", "").ID
		pass(2 * time.Minute)
		f.Equal(event.Delivered, f.get(id).State)
		f.Equal(1, f.upstream.count())
	})
}

func TestAReplayWhoseCommandIsResentRunsOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(ok)
		f.Start()
		id := f.post("k", "").ID
		f.faults.repeatApply.Store(true)
		_, err := f.Decide(f.Context(), id, event.Decision{Action: event.Replay}, true)
		f.NoError(err)
		pass(time.Minute)
		f.Equal(2, f.upstream.count())
	})
}

func TestA500ThatIsNotRetriedStillKeepsItsKey(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.Classifier.RetryOn = []int{529}
		f.upstream.play(broken)
		f.Start()
		f.Equal(Rejected, f.post("k", "").Result)
		f.Equal(Duplicate, f.post("k", "").Result)
	})
}

func TestAReservationThatLandsUnansweredIsTakenBack(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.loseSwap.Store(true)
		_, err := f.Reserve(store.Swap{New: "first try", TTL: time.Hour})
		f.Error(err)
		pass(time.Second)
		stored, err := f.Reserve(store.Swap{New: "second try", TTL: time.Hour})
		f.NoError(err)
		f.Equal("second try", stored)
	})
}

func TestACopyOfARejectedAPIRequestIsNeverAcknowledged(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.route.APIClients, f.route.MaxReply = true, 1
		f.upstream.play(step{status: 402, body: "too long to store"})
		f.post("k", "")
		f.Equal(402, f.post("k", "").Reply.Status)
		stranger := arrival("k", "")
		stranger.Sender[0] = 1
		answer, err := f.Accept(f.Context(), f.route, stranger)
		f.NoError(err)
		f.Equal(402, answer.Reply.Status)
	})
}

func TestAReplayedConflictStillNeedsItsApproval(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(ok)
		f.Start()
		f.post("k", "first")
		refund := arrival("k", "second")
		refund.Hold = true
		answer, err := f.Accept(f.Context(), f.route, refund)
		f.NoError(err)
		for i, action := range []event.Action{event.Replay, event.Approve} {
			_, err = f.Decide(f.Context(), answer.ID, event.Decision{Action: action}, false)
			f.NoError(err)
			pass(time.Minute)
			f.Equal(1+i, f.upstream.count())
		}
	})
}
