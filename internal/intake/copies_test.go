package intake

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/move"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func TestAKeyThatWasStoredWithoutItsQueryStillStopsCopies(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		check := copyCheck{client: r.Client, route: r.Route, keys: idempotency.Reader{Keys: parseLines([]string{"body"}), Query: idempotency.QueryWithBody}}
		identify := func(uri, body string) (idempotency.Identity, *http.Request) {
			request := httptest.NewRequest(http.MethodPost, uri, nil)
			identity, err := check.keys.Identify(request, []byte(body))
			r.NoError(err)
			return identity, request
		}
		slotOf := func(uri, body string) idempotency.Digest {
			identity, err := check.formerIdentity(identify(uri, body))
			r.NoError(err)
			return identity.Slot
		}
		// The first is as an earlier release has stored it, which had no Content.
		old, _ := identify("/x", "old")
		ev := workertest.NewEvent(old.Key)
		ev.KeyHash, ev.Fingerprint, ev.Request.URI = old.Slot, old.Fingerprint, "/x?id=1"
		r.Admit(ev)
		r.Equal(old.Slot, slotOf("/x?id=1", "old"))
		r.NotEqual(old.Slot, slotOf("/x?id=2", "old"))

		bare, _ := identify("/x", "new")
		ev = workertest.NewEvent(bare.Key)
		ev.KeyHash, ev.Fingerprint, ev.Content, ev.Request.URI = bare.Slot, bare.Fingerprint, bare.Content, "/x?id=1"
		r.Admit(ev)
		r.NotEqual(bare.Slot, slotOf("/x?id=1", "new"))

		file := r.Client.Store.(store.Source)
		r.Client.Store = move.Begin(move.NewSource(file), workertest.OpenFile(r.T))
		r.Equal(old.Slot, slotOf("/x?id=1", "old"), "during a move")
		r.NotEqual(old.Slot, slotOf("/x?id=2", "old"), "during a move")

		r.Client.Store = failingGet{file}
		identity, err := check.formerIdentity(identify("/x?id=2", "old"))
		r.ErrorIs(err, context.DeadlineExceeded)
		r.NotEqual(old.Slot, identity.Slot, "a failure is no sign that the first has left the history")
	})
}

type failingGet struct{ store.Store }

func (failingGet) Get(context.Context, event.ID) (*event.Event, error) {
	return nil, context.DeadlineExceeded
}

func TestOnlyN8nsChatPathsCount(t *testing.T) {
	for path, want := range map[string]bool{"/webhook/5f0c/chat": true, "/webhook/5f0c/chat/": true, "/webhook/chat": false, "/webhook/a/livechat": false} {
		if isChatPath(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
