// Package gather makes one delivery of the events at the front of a group's line.
//
// The store leases the first of them for an attempt when their time has come, and the route has room. So a batch
// takes in more until the moment that it goes, and it then has that attempt in its first member's place.
package gather

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// Gatherer stands before the handler of attempts.
type Gatherer struct {
	Pool *worker.Pool
	// Send gets the events that go as they are, batches too.
	Send worker.Handler
}

// Attempt is the handler of event.AttemptTask. A lease that has run out on a member means nothing, since none is ever sent.
func (g Gatherer) Attempt(r *route.Route, job store.Job) {
	first, client := job.Event, g.Pool.Client
	if !first.Gathers {
		g.Send(r, job)
		return
	}
	members, body := g.collect(r, first)
	if len(members) == 0 {
		// Stored before the send, so that a crash during it counts as an attempt.
		client.Save(r, event.GoAlone(*first))
		return
	}
	batch := newBatch(r, members, body)
	sealing, asked := store.Sealing{Batch: batch}, time.Now()
	for _, member := range members {
		sealing.Members = append(sealing.Members, r.Change(event.Gather(*member, batch.ID)))
	}
	if client.Transfer(batch.ID, batch.Size, nil, func(ctx context.Context) error { return client.Seal(ctx, r.Limits, sealing) }) != nil {
		client.Save(r, event.Retry(*first, 0)) // a member has changed meanwhile
		return
	}
	client.Metrics.Batches.WithLabelValues(r.Name).Inc()
	client.Metrics.BatchMembers.WithLabelValues(r.Name).Add(float64(len(members)))
	client.Log.Debug("gathered", worker.About(batch, zap.Int("members", len(members)))...)
	g.Pool.Start(r, store.Job{Event: batch, Probe: job.Probe, Asked: asked})
}

// collect returns the members and their batch's body. It returns none if the route no longer gathers, or the first can't be embedded.
func (g Gatherer) collect(r *route.Route, first *event.Event) (members []*event.Event, body []byte) {
	if r.Limits.Gather.MaxEvents == 0 {
		return nil, nil
	}
	line := g.line(r, first)
	if r.KeepLast {
		for ; len(line) > 1; line = line[:len(line)-1] {
			if newest, ok := g.withBody(line[len(line)-1]); ok {
				return line, newest.Body
			}
		}
		return line, first.Body
	}
	var events list
	for i, member := range line {
		whole, ok := first, true
		if i > 0 {
			whole, ok = g.withBody(member)
		}
		if !ok || !events.add(whole, r.MaxBody) {
			break
		}
		members = append(members, member)
	}
	return members, events.body()
}

// line returns the first, and those behind it up to one that waits for approval, goes alone or is damaged.
func (g Gatherer) line(r *route.Route, first *event.Event) []*event.Event {
	var front []*event.Event
	_ = g.Pool.Client.Transfer(first.ID, 0, nil, func(ctx context.Context) (err error) { // a read has no refusal to answer with
		front, err = g.Pool.Client.List(ctx, store.Query{Route: r.Name, Group: first.Group, Limit: r.Limits.Gather.MaxEvents})
		return err
	})
	line := []*event.Event{first}
	for i, ev := range front {
		if i == 0 && ev.ID == first.ID {
			continue
		}
		if i == 0 || ev.State != event.Pending || !ev.Gathers || ev.Damage != 0 {
			break
		}
		line = append(line, ev)
	}
	return line
}

func (g Gatherer) withBody(member *event.Event) (_ *event.Event, whole bool) {
	ev, err := g.Pool.Client.Fetch(member.ID, member.Size, nil)
	return ev, err == nil && ev.Damage == 0
}

// newBatch takes the newest member's request.
func newBatch(r *route.Route, members []*event.Event, body []byte) *event.Event {
	now, envelope := time.Now().UTC(), members[len(members)-1].Envelope
	envelope.Key = ""
	if !r.KeepLast {
		header := r.HeaderForNewBody(envelope.Request.Header)
		header.Set("Content-Type", "application/json")
		header.Del(delivery.HeaderPart)
		// With no sender, nothing vouches for the new body with a fresh signature.
		envelope.Request.Header, envelope.Sender, envelope.ReceivedAt = header, idempotency.Digest{}, now
		envelope.Original = nil
	}
	return event.NewBatch(event.NewID(r.Name, now), envelope, body, members, now)
}
