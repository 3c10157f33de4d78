package delivery

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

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

// Event returns a new event for the arrival.
func (a Arrival) Event(r *route.Route) *event.Event {
	envelope := event.Envelope{
		ReceivedAt: time.Now().UTC(), Key: a.Key, Fingerprint: a.Fingerprint, Sender: a.Sender, Path: a.Path, Request: a.Request,
		SecretFields: r.SecretFields,
	}
	return event.New(event.NewID(r.Name, envelope.ReceivedAt), event.NewToken(), envelope, a.Body, a.Slot, a.Hold)
}

// Spool keeps events that the store did not take.
type Spool interface {
	// Keep returns the event's id, or that of a copy that it already has.
	Keep(*route.Route, *event.Event) (event.ID, error)
}

// Receiver stores new events, and answers their senders.
type Receiver struct {
	Pool    *worker.Pool
	Senders *Senders
	Traffic Counter
	// Spool is needed by routes that spool.
	Spool Spool
}

// Accept claims and stores an event, and waits for its result as long as the
// route allows and ctx lasts. With an error, the sender must not get a 2xx.
func (rc *Receiver) Accept(ctx context.Context, r *route.Route, a Arrival) (Answer, error) {
	ev := a.Event(r)
	id, key := ev.ID, ev.KeyHash
	var w *sender
	if r.Wait > 0 {
		w = rc.Senders.add(id, time.Now().Add(r.Wait))
		defer rc.Senders.take(id)
	}

	rc.Traffic.CountRequest(r.Name)
	admitted, err := rc.admitAndStart(r, ev)
	switch {
	case r.Spool && !store.Answered(err):
		if w != nil && rc.Senders.take(id) == nil {
			// The write did land, and the event's attempt has an answer, or is forgetting it.
			return <-w.answer, nil
		}
		return rc.spool(r, ev)
	case err != nil:
		return Answer{}, err
	case admitted.Holder != nil:
		answer, err := rc.answerCopy(r, a, ev, admitted.Holder)
		if r.Spool && !store.Answered(err) && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrInFlight) {
			return rc.spool(r, ev)
		}
		return answer, err
	case r.Wait == 0:
		return Answer{Result: Queued, ID: id}, nil
	case a.Hold || admitted.Blocked || admitted.Queue >= r.Wait || !admitted.Started && rc.Pool.Group.Stopped():
		rc.Senders.Tell(Answer{Result: Queued, ID: id})
	}
	if a.Stored != nil {
		a.Stored()
	}
	return rc.Senders.await(ctx, id, w, func(ctx context.Context) *event.Holder {
		holder, _ := rc.Pool.Client.Holder(ctx, r.Name, key) // a failure only means more waiting
		return holder
	}), nil
}

// Enqueue stores an event whose sender waits for no result, and whose copies are all duplicates.
func (rc *Receiver) Enqueue(r *route.Route, ev *event.Event) (Answer, error) {
	rc.Traffic.CountRequest(r.Name)
	admitted, err := rc.admit(r, store.Admission{Event: ev}, store.Timeout)
	if admitted.Holder == nil {
		return Answer{Result: Queued, ID: ev.ID}, err
	}
	holder := event.JoinID(r.Name, admitted.Holder.Serial)
	if admitted.Holder.Damaged {
		return rc.keepConflict(r, ev, holder, store.Timeout)
	}
	return Answer{Result: Duplicate, ID: holder}, err
}

func (rc *Receiver) spool(r *route.Route, ev *event.Event) (Answer, error) {
	id, err := rc.Spool.Keep(r, ev)
	if id != ev.ID {
		return Answer{Result: Duplicate, ID: id}, err
	}
	return Answer{Result: Queued, ID: id}, err
}

// AcceptSpooled passes an event from the spool through the usual claim. With no error, the spool may drop it.
func (rc *Receiver) AcceptSpooled(r *route.Route, ev *event.Event) error {
	timeout := store.TimeoutFor(ev.Size)
	admitted, err := rc.admit(r, store.Admission{Event: ev}, timeout)
	if err != nil || admitted.Holder == nil {
		return err
	}
	holder := event.JoinID(r.Name, admitted.Holder.Serial)
	if h := admitted.Holder; !h.Damaged && (h.Fingerprint == ev.Fingerprint || r.OnConflict == route.ConflictDuplicate) {
		rc.Pool.Client.Log.Info("dropped a spooled event, as its copy is in the store", worker.About(ev, zap.String("copy", string(holder)))...)
		return nil
	}
	// Its sender has had a 2xx, so it is kept even where conflicts are rejected.
	_, err = rc.keepConflict(r, ev, holder, timeout)
	return err
}

// admitAndStart lets the write that stores an event lease its first attempt too. If it does, ev is that attempt's from then on.
func (rc *Receiver) admitAndStart(r *route.Route, ev *event.Event) (store.Admitted, error) {
	release, mayStart := rc.Pool.Reserve(r, ev.Size)
	if mayStart {
		defer release()
	}
	admitted, err := rc.admit(r, store.Admission{Event: ev, Start: mayStart}, store.Timeout)
	switch {
	case admitted.Started:
		ev.Status = ev.Started()
		rc.Pool.Start(r, store.Job{Event: ev})
	case mayStart && !store.Answered(err):
		rc.startIfLanded(r, &event.Event{ID: ev.ID, Status: ev.Status})
	}
	return admitted, err
}

// startIfLanded runs the attempt of an admission that got no answer, if it did land.
// Otherwise its lease would expire, and count as an attempt that may have run.
func (rc *Receiver) startIfLanded(r *route.Route, unread *event.Event) {
	rc.Pool.FollowUp(r.Name, func(ctx context.Context) error {
		err := rc.Pool.Client.Renew(ctx, r.Limits, unread.ID, unread.Token)
		if err == nil {
			rc.Pool.Start(r, store.Job{Event: unread, Unread: true})
		}
		return err
	})
}

func (rc *Receiver) admit(r *route.Route, a store.Admission, timeout time.Duration) (admitted store.Admitted, err error) {
	client := rc.Pool.Client
	err = client.CallWithin(timeout, r.Name, func(ctx context.Context) (err error) {
		admitted, err = client.Admit(ctx, r.Limits, a)
		return err
	})
	switch ev := a.Event; {
	case err != nil, admitted.Holder != nil, admitted.Started:
	case ev.State == event.Held:
		client.Log.Info("held for approval", worker.About(ev)...)
	case ev.State == event.Dead:
		client.Metrics.DeadLetters.WithLabelValues(r.Name, string(ev.Cause)).Inc()
		fallthrough
	default:
		client.Wake(r.Name)
	}
	return admitted, err
}
