package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// bundle is the events of one request, which are stored together or not at all: its route's own, and then their copies.
type bundle []*item

type item struct {
	route *route.Route
	event *event.Event
	// conflict is stored in the event's place, once its key is found to be another's. With unclaimed, its own key is damaged.
	conflict  *event.Event
	unclaimed bool
	admitted  store.Admitted
}

func newBundle(r *route.Route, arrivals ...Arrival) (b bundle) {
	now := time.Now().UTC()
	first := event.NewID(r.Name, now)
	add := func(to *route.Route, a Arrival) *event.Event {
		id := first
		if len(b) > 0 {
			id = first.Plus(to.Name, len(b))
		}
		if a.Links.Part.Count > 0 {
			a.Links.Part.Original = first
		}
		b = append(b, &item{route: to, event: a.event(to, id, now)})
		return b[len(b)-1].event
	}
	for _, a := range arrivals {
		add(r, a)
	}
	for i, a := range arrivals {
		own := b[i].event
		for _, c := range a.Copies {
			c.Links.CopyOf = own.ID
			own.Progress.Links.Copies = append(own.Progress.Links.Copies, add(c.Route, c.Arrival).ID)
		}
	}
	return b
}

func (it *item) entrant() store.Entrant {
	r := it.route
	e := store.Entrant{Admission: store.Admission{Event: it.event}, Limits: r.Limits, Optional: r.BestEffort, OnDamage: !r.BestEffort}
	if it.conflict != nil {
		e.Event, e.NoClaim = it.conflict, it.unclaimed
	} else {
		e.OnConflict = r.OnConflict != route.ConflictDuplicate
	}
	return e
}

// yield has the next write keep the event for a person, in place of claiming the key that holder has.
func (it *item) yield(holder *event.Holder) error {
	switch {
	case it.conflict != nil:
		it.unclaimed = true
	case it.route.OnConflict == route.ConflictReject && it.route.BranchOf == "" && !holder.Damaged:
		return ErrConflict
	default:
		t := event.AsConflict(*it.event, event.JoinID(it.route.Name, holder.Serial))
		it.conflict = t.Event
		return t.Err
	}
	return nil
}

func (it *item) answer() Answer {
	answer := Answer{Result: Queued, ID: it.event.ID}
	if holder := it.admitted.Holder; holder != nil {
		answer = Answer{Result: Duplicate, ID: event.JoinID(it.route.Name, holder.Serial)}
	}
	if it.conflict != nil {
		answer.Result = Conflict
	}
	return answer
}

// admitAll stores a bundle. A write that meets contested keys stores nothing, and is made again with conflicts in their place.
func (rc *Receiver) admitAll(b bundle) error {
	client, all := rc.Pool.Client, make([]store.Entrant, len(b))
	for {
		for i, it := range b {
			all[i] = it.entrant()
		}
		var results []store.Admitted
		err := client.CallWithin(store.Timeout+store.ExtraTime(all), b[0].route.Name, func(ctx context.Context) (err error) {
			results, err = client.AdmitAll(ctx, all)
			return err
		})
		if err == nil {
			for i, it := range b {
				it.admitted = results[i]
				rc.noteStored(it.route, all[i].Event, it.admitted)
			}
			rc.count(b)
		}
		if errors.Is(err, store.ErrFull) && b[len(b)-1].route.BranchOf != "" {
			return fmt.Errorf("%w, or one of its branches has", err)
		}
		if !errors.Is(err, store.ErrContested) {
			return err
		}
		// Each round moves at least one event on, and none can move more than twice.
		yielded := false
		for i, it := range b {
			if holder := results[i].Holder; all[i].Contests(holder) && !it.unclaimed {
				if err := it.yield(holder); err != nil {
					return err
				}
				yielded = true
			}
		}
		if !yielded {
			return err
		}
	}
}

// spool keeps a bundle as it came, since only the store can tell its conflicts.
func (rc *Receiver) spool(b bundle) error {
	all := make([]store.Entrant, len(b))
	for i, it := range b {
		it.conflict, it.admitted = nil, store.Admitted{}
		all[i] = it.entrant()
	}
	ids, err := rc.Spool.Keep(all)
	if err != nil {
		return err
	}
	for i, it := range b {
		if it.admitted.Skipped = ids[i] == ""; ids[i] != "" && ids[i] != it.event.ID {
			it.admitted.Holder = &event.Holder{Serial: ids[i].Serial()}
			rc.Traffic.CountTotals(it.route.Name, report.Counts{Duplicates: 1})
		} else if !it.admitted.Skipped {
			rc.Traffic.CountEvent(it.event)
		}
	}
	rc.count(b)
	return nil
}

func (rc *Receiver) count(b bundle) {
	m := rc.Pool.Client.Metrics
	for _, it := range b {
		switch result := string(it.answer().Result); {
		case it.admitted.Skipped:
			m.Copies.WithLabelValues(it.route.Name, "skipped").Inc()
		case it.route.BranchOf != "":
			rc.Traffic.CountRequest(it.route.Name)
			m.Copies.WithLabelValues(it.route.Name, result).Inc()
		case it.event.Progress.Links.Part.Count > 0:
			m.Parts.WithLabelValues(it.route.Name, result).Inc()
		}
	}
}

// AcceptParts stores the parts of a split request, and acknowledges them at once. The answer names
// the first new part; or else the first conflict; or else, as all are duplicates, the first one's holder.
func (rc *Receiver) AcceptParts(r *route.Route, parts []Arrival) (Answer, error) {
	rc.Traffic.CountRequest(r.Name)
	b := newBundle(r, parts...)
	err := rc.admitAll(b)
	if maySpool(r, err) {
		err = rc.spool(b)
	}
	rank := func(it *item) int { return slices.Index([]Result{Queued, Conflict, Duplicate}, it.answer().Result) }
	return slices.MinFunc(b[:len(parts)], func(x, y *item) int { return rank(x) - rank(y) }).answer(), err
}
