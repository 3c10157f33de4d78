package delivery

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Result is what a sender is told of its event.
type Result string

// The results, as they appear in Hookguard-Status.
const (
	Delivered Result = "delivered"
	Rejected  Result = "rejected"
	Queued    Result = "queued"
	Dead      Result = "dead"
	Duplicate Result = "duplicate"
	Conflict  Result = "conflict"
)

// Answer is for the sender of an event.
type Answer struct {
	Result Result
	ID     event.ID
	// Reply is the upstream's answer. Without one, hookguard acknowledges in its own words.
	Reply *event.Reply
}

// Acknowledgement is the body of hookguard's own 2xx.
type Acknowledgement struct {
	ID     event.ID `json:"id"`
	Status Result   `json:"status"`
}

// ErrConflict refuses a request under ConflictReject.
var ErrConflict = errors.New("this key was used before with another body")

// ErrInFlight refuses a copy on a route for API clients.
var ErrInFlight = errors.New("the first request with this key is still being processed")

// Arrival is a request that has passed its route's checks.
type Arrival struct {
	idempotency.Identity
	Sender, Path idempotency.Digest
	Request      event.Request
	Body         []byte
	// Hold keeps the event back until a person approves it.
	Hold bool
	// Stored, if set, is called before the wait for a result, when Accept no longer needs the body.
	Stored func()
}

// Accept claims and stores an event, and waits for its result as long as the
// route allows and ctx lasts. With an error, the sender must not get a 2xx.
func (e *Engine) Accept(ctx context.Context, r *Route, a Arrival) (Answer, error) {
	ev := newEvent(r, a)
	id := ev.ID
	var w *waiter
	if r.Wait > 0 {
		w = e.hub.addWaiter(id, time.Now().Add(r.Wait))
		defer e.hub.takeWaiter(id)
	}

	slot := ev.Slot
	e.hub.traffic.add(r.Name, Traffic{Requests: 1})
	admitted, err := e.admit(r, ev, true)
	switch {
	case r.Spool && !store.Answered(err):
		if w != nil && e.hub.takeWaiter(id) == nil {
			// It did land, and its attempt has an answer, or is forgetting it.
			return <-w.answer, nil
		}
		return e.spool(r, *ev)
	case err != nil:
		return Answer{}, err
	case admitted.Holder != nil:
		answer, err := e.answerCopy(r, a, ev, admitted.Holder)
		if r.Spool && !store.Answered(err) && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrInFlight) {
			return e.spool(r, *ev)
		}
		return answer, err
	case r.Wait == 0:
		return Answer{Result: Queued, ID: id}, nil
	case a.Hold || admitted.Blocked || admitted.Queue >= r.Wait || !admitted.Started && e.isStopped():
		e.hub.tell(Answer{Result: Queued, ID: id})
	}
	if a.Stored != nil {
		a.Stored()
	}
	return e.await(ctx, id, slot, w), nil
}

func newEvent(r *Route, a Arrival) *event.Event {
	now := time.Now().UTC()
	ev := &event.Event{
		ID: event.NewID(r.Name, now),
		Envelope: event.Envelope{
			ReceivedAt: now, Key: a.Key, Fingerprint: a.Fingerprint, Sender: a.Sender, Path: a.Path, Request: a.Request,
			SecretFields: r.SecretFields,
		},
		Body:   a.Body,
		Status: event.Status{State: event.Pending, Token: event.NewToken(), Slot: a.Slot},
	}
	if a.Hold {
		ev.State, ev.Progress.NeedsApproval = event.Held, true
	}
	if a.Key == "" {
		ev.Slot = idempotency.Sum(string(ev.ID))
	}
	ev.Size = int64(len(a.Body) + len(a.Request.URI) + headerSize(a.Request.Header))
	ev.Progress.Round.Since = now
	return ev
}

// admit stores an event and sets its work going. A started event belongs to its attempt.
func (e *Engine) admit(r *Route, ev *event.Event, mayStart bool) (store.Admitted, error) {
	queue := e.hub.queue(r.Name)
	if mayStart = mayStart && !queue.full() && e.reserve(); mayStart {
		defer e.work.Done()
		defer queue.carry(ev.Size)()
	}
	admitted, err := call(e, r.Name, func(ctx context.Context) (store.Admitted, error) {
		return e.claim(ctx, r, store.Admission{Event: ev, Start: mayStart})
	})
	switch {
	case !store.Answered(err) && mayStart:
		e.adopt(r, ev.ID, ev.Token)
	case err != nil || admitted.Holder != nil:
	case admitted.Started:
		ev.State = event.Delivering
		putDown := queue.carry(ev.Size)
		e.work.Go(func() {
			defer putDown()
			e.attempt(r, store.Job{Event: ev})
		})
	case ev.State == event.Held:
		e.Log.Info("held for approval", about(ev)...)
	default:
		queue.wake()
	}
	return admitted, err
}

func (e *Engine) answerCopy(r *Route, a Arrival, ev *event.Event, holder *event.Holder) (Answer, error) {
	answer := Answer{Result: Duplicate, ID: event.JoinID(r.Name, holder.Serial)}
	if a.Against(&holder.Fingerprint) == idempotency.Duplicate {
		if holder.Sender == a.Sender {
			answer.Reply = holder.Reply
		} else if holder.Reply != nil && !holder.Delivered {
			// An acknowledgement would pass a rejection off as accepted.
			answer.Reply = &event.Reply{Status: holder.Reply.Status}
		}
		if r.APIClients && holder.Reply == nil && !holder.Delivered {
			return e.answerEarlyCopy(r, answer)
		}
		return answer, nil
	}
	switch r.OnConflict {
	case ConflictReject:
		return Answer{}, ErrConflict
	case ConflictDuplicate:
		return answer, nil
	}
	return e.keepConflict(r, *ev, answer.ID)
}

// answerEarlyCopy acknowledges a copy only if the first is safely in front of a person.
func (e *Engine) answerEarlyCopy(r *Route, answer Answer) (Answer, error) {
	first, err := call(e, r.Name, func(ctx context.Context) (*event.Event, error) { return e.store.Get(ctx, answer.ID) })
	switch {
	case !store.Answered(err):
		return Answer{}, err
	case err == nil && (first.State == event.Dead || first.State == event.Discarded):
		return answer, nil
	}
	return Answer{}, ErrInFlight
}

// keepConflict stores a dead letter under a slot of its own, so once for each body.
func (e *Engine) keepConflict(r *Route, conflict event.Event, holder event.ID) (Answer, error) {
	ev, slot := &conflict, conflict.Slot
	ev.State, ev.Cause = event.Dead, event.CauseConflict
	ev.Slot = ev.SideSlot()
	ev.Progress.ConflictsWith, ev.Progress.ContestedSlot = holder, slot[:]
	admitted, err := e.admit(r, ev, false)
	if err != nil {
		return Answer{}, err
	}
	if admitted.Holder != nil {
		return Answer{Result: Conflict, ID: event.JoinID(r.Name, admitted.Holder.Serial)}, nil
	}
	e.Metrics.DeadLetters.WithLabelValues(r.Name, string(ev.Cause)).Inc()
	e.Log.Warn("kept as a dead letter: another event has this key and a different body",
		about(ev, zap.String("conflicts_with", string(holder)))...)
	return Answer{Result: Conflict, ID: ev.ID}, nil
}

// remotePoll is how often a waiting sender asks whether another instance has delivered its event.
const remotePoll = 200 * time.Millisecond

func (e *Engine) await(ctx context.Context, id event.ID, slot idempotency.Digest, w *waiter) Answer {
	poll := time.NewTimer(min(remotePoll, time.Until(w.deadline)))
	defer poll.Stop()
	for {
		select {
		case answer := <-w.answer:
			return answer
		case <-ctx.Done():
		case <-poll.C:
		}
		if ctx.Err() != nil || !time.Now().Before(w.deadline) {
			// If an attempt has taken the waiter, it may be forgetting the event: no 2xx then.
			e.hub.tell(Answer{Result: Queued, ID: id})
			return <-w.answer
		}
		if !w.local.Load() {
			e.askAfter(ctx, id, slot, w)
		}
		poll.Reset(min(remotePoll, time.Until(w.deadline)))
	}
}

func (e *Engine) askAfter(ctx context.Context, id event.ID, slot idempotency.Digest, w *waiter) {
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	holder, _ := e.store.Holder(ctx, id.Route(), slot) // a failure only means more waiting
	if holder != nil && holder.Serial == id.Serial() && holder.Delivered && !w.local.Load() {
		e.hub.tell(Answer{Result: Delivered, ID: id, Reply: holder.Reply})
	}
}
