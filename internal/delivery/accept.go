package delivery

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/report"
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
	// NeedsReply has a copy wait for the reply to the first request, as after a double click on a form.
	NeedsReply bool
	// Hold keeps the event back until a person approves it.
	Hold  bool
	Turn  event.Turn
	Links event.Links
	// Copies go to the route's branches, in the same write.
	Copies []Copy
	// Stored, if set, is called before the wait for a result, when Accept no longer needs the body.
	Stored func()
}

// Copy is an arrival on a branch.
type Copy struct {
	Route *route.Route
	Arrival
}

// Event returns a new event for the arrival.
func (a Arrival) Event(r *route.Route) *event.Event {
	now := time.Now().UTC()
	return a.event(r, event.NewID(r.Name, now), now)
}

func (a Arrival) event(r *route.Route, id event.ID, now time.Time) *event.Event {
	a.Request.Header = a.Request.Header.Clone() // the event outlives the request
	envelope := event.Envelope{
		ReceivedAt: now, Key: a.Key, Fingerprint: a.Fingerprint, Content: a.Content, Sender: a.Sender, Path: a.Path, Request: a.Request,
		SecretFields: r.SecretFields,
	}
	ev := event.New(id, event.NewToken(), envelope, a.Body, a.Slot, a.Hold)
	ev.Turn, ev.Progress.Links = a.Turn, a.Links
	return ev
}

// Spool keeps events that the store did not take.
type Spool interface {
	// Keep takes all the events of a request, or none. It returns each one's id, that of a copy that it
	// already has, or "" for a best_effort copy that found no room.
	Keep([]store.Entrant) ([]event.ID, error)
}

// Receiver stores new events, and answers their senders.
type Receiver struct {
	Pool    *worker.Pool
	Senders *Senders
	Traffic Counter
	// Spool is needed by routes that spool.
	Spool Spool

	recent recentKeys
}

// Accept claims and stores an event, and waits for its result as long as the
// route allows and ctx lasts. With an error, the sender must not get a 2xx.
func (rc *Receiver) Accept(ctx context.Context, r *route.Route, a Arrival) (Answer, error) {
	if answer, known := rc.answerDelivered(r, &a); known {
		return answer, nil
	}
	b := newBundle(r, a)
	main := b[0]
	ev, id, key := main.event, main.event.ID, main.event.KeyHash
	var w *sender
	if r.Wait > 0 && !ev.Gathers {
		w = rc.Senders.add(id, time.Now().Add(r.Wait))
		defer rc.Senders.take(id)
	}

	rc.Traffic.CountRequest(r.Name)
	var err error
	if len(b) == 1 {
		main.admitted, err = rc.admitAndStart(r, ev)
	} else {
		err = rc.admitAll(b)
	}
	switch admitted := main.admitted; {
	case maySpool(r, err):
		if w != nil && rc.Senders.take(id) == nil {
			// The write did land, and the event's attempt has an answer, or is forgetting it.
			return <-w.answer, nil
		}
		err = rc.spool(b)
		return main.answer(), err
	case err != nil:
		return Answer{}, err
	case main.conflict != nil:
		return main.answer(), nil
	case admitted.Holder != nil:
		if a.NeedsReply && w != nil {
			admitted.Holder = rc.awaitFirst(ctx, r, ev, admitted.Holder)
		}
		answer, err := rc.answerCopy(r, ev, admitted.Holder)
		if maySpool(r, err) {
			err = rc.spool(b[:1])
			return main.answer(), err
		}
		return answer, err
	case w == nil:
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

// Ignore answers a request of which nothing is kept.
func (rc *Receiver) Ignore(r *route.Route) Answer {
	rc.Traffic.CountRequest(r.Name)
	return Answer{Result: Ignored}
}

func maySpool(r *route.Route, err error) bool {
	return r.Spool && !store.Answered(err) && !errors.Is(err, ErrConflict) && !errors.Is(err, ErrInFlight)
}

// AcceptSpooled passes an event from the spool through the usual claim. With no error, the spool may drop it.
func (rc *Receiver) AcceptSpooled(r *route.Route, ev *event.Event) error {
	timeout := store.TimeoutFor(ev.Size)
	admitted, err := rc.admit(r, store.Admission{Event: ev}, timeout)
	if err != nil || admitted.Holder == nil {
		return err
	}
	holder := event.JoinID(r.Name, admitted.Holder.Serial)
	if h := admitted.Holder; r.BestEffort || !h.Damaged && (h.HasBodyOf(ev) || r.OnConflict == route.ConflictDuplicate) {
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
	asked := time.Now()
	admitted, err := rc.admit(r, store.Admission{Event: ev, Start: mayStart}, store.Timeout)
	switch {
	case admitted.Started:
		ev.Status = ev.Started()
		rc.Pool.Start(r, store.Job{Event: ev, Asked: asked})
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
	if err == nil {
		rc.noteStored(r, a.Event, admitted)
	}
	return admitted, err
}

// totalsOf is what an admission adds to the day's totals. A request with another body counts when it is kept as a conflict.
func totalsOf(r *route.Route, ev *event.Event, admitted store.Admitted) (c report.Counts) {
	switch h := admitted.Holder; {
	case admitted.Skipped:
	case h == nil && ev.State == event.Dead:
		c.Received, c.Dead = 1, 1
	case h == nil:
		c.Received = 1
	case !h.Damaged && (h.HasBodyOf(ev) || r.OnConflict == route.ConflictDuplicate):
		c.Duplicates = 1
	}
	return c
}

func (rc *Receiver) noteStored(r *route.Route, ev *event.Event, admitted store.Admitted) {
	rc.Traffic.CountTotals(r.Name, totalsOf(r, ev, admitted))
	if admitted.Holder == nil && !admitted.Skipped && !ev.Progress.Transferred {
		rc.Traffic.CountEvent(ev)
	}
	switch client := rc.Pool.Client; {
	case admitted.Holder != nil, admitted.Started, admitted.Skipped:
	case ev.State == event.Held:
		client.Log.Info("held for approval", worker.About(ev)...)
	case ev.State == event.Dead:
		client.Metrics.DeadLetters.WithLabelValues(ev.ID.Route(), string(ev.Cause)).Inc()
		if ev.Cause == event.CauseConflict {
			client.Log.Warn("kept as a dead letter: another event has this key and a different body",
				worker.About(ev, zap.String("conflicts_with", string(ev.Progress.ConflictsWith)))...)
		}
		fallthrough
	default:
		client.Wake(ev.ID.Route())
	}
}
