package delivery

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func TestOnlyACopyOfADeliveredEventIsAnsweredByARead(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		r.Route.Window = time.Minute
		r.Upstream.Play(workertest.Step{Status: http.StatusCreated, Body: "made", Takes: time.Second})
		post, receiver := start(r, nil), &Receiver{Pool: r.Pool, Traffic: uncounted{}}
		same := idempotency.Identity{Key: "k", Slot: idempotency.Sum("k")}
		answers := func(id idempotency.Identity, sender idempotency.Digest) (reply *event.Reply, known bool) {
			answer, known := receiver.answerDelivered(r.Route, &Arrival{Identity: id, Sender: sender})
			r.Equal(known, answer.Result == Duplicate)
			return answer.Reply, known
		}
		leftToAccept := func(id idempotency.Identity, why string) {
			_, known := answers(id, idempotency.Digest{})
			r.False(known, why)
		}
		leftToAccept(same, "new")
		go post("k")
		workertest.Pass(time.Second / 2)
		leftToAccept(same, "under way")
		workertest.Pass(time.Second)

		reply, _ := answers(same, idempotency.Digest{})
		r.Equal("made", string(reply.Body))
		reply, known := answers(same, idempotency.Sum("a stranger"))
		r.True(known)
		r.Nil(reply)
		_, known = receiver.answerDelivered(r.Route, &Arrival{Identity: same, Copies: []Copy{{}}})
		r.False(known, "a branch")
		other := same
		other.Fingerprint = idempotency.Sum("another body")
		leftToAccept(other, "a conflict")
		workertest.Pass(time.Minute)
		leftToAccept(same, "past the window")
	})
}
