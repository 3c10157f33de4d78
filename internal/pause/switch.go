package pause

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// The limits of an Order.
const (
	MaxFor  = 30 * 24 * time.Hour
	MinRate = 0.001
	MaxRate = 10_000
	// maxNote is how much of a note is shown while the pause lasts. Its decision has all of it.
	maxNote = 200
)

// Order is a person's pause or resume.
type Order struct {
	Routes []string
	// Path is zero for whole routes.
	Path      event.Path
	Who, Note string
	// For, unless it is 0, ends a pause by itself.
	For time.Duration
	// Rate, unless it is 0, is the attempts a second that the routes share until their backlog is gone.
	Rate float64
	// All means that Routes are all that the person acts on. A resume then says when the backlog is gone, also with no rate.
	All bool

	// watch does the same for the end of a timed pause.
	watch bool
}

// Switch carries out orders. Its client's calls have time limits of their own.
type Switch struct {
	Client *worker.Client
	// Grant is the person's. The store can't check it for the plan, which all routes share.
	Grant *access.Grant
}

var errGeneral = fmt.Errorf("%w: all routes have been paused together, and only a user who acts on all can change that", access.ErrDenied)

// each checks an order, and carries out its parts.
func (s Switch) each(ctx context.Context, o Order, keepRates bool, do func(context.Context, Order) error) error {
	if slices.ContainsFunc(o.Routes, func(name string) bool { return !s.Grant.ActsOn(name) }) {
		return access.ErrDenied
	}
	p, err := s.Plan(ctx)
	for _, name := range o.Routes {
		if h, _ := p.HoldOf(name, o.Path); h.General && !s.Grant.ActsOn(access.Everything) {
			return errGeneral
		}
	}
	parts := []Order{o}
	if keepRates {
		parts = p.split(o)
	}
	for _, part := range parts {
		if err == nil {
			err = do(context.WithoutCancel(ctx), part)
		}
	}
	return err
}

// Plan returns what is planned.
func (s Switch) Plan(ctx context.Context) (Plan, error) {
	return s.update(ctx, func(*Plan) bool { return false })
}

func (s Switch) update(ctx context.Context, change func(*Plan) bool) (Plan, error) {
	return store.Update(ctx, store.Cumulative{Records: s.Client}, planKey, planTTL, change)
}

// Pause holds routes, and returns until when.
func (s Switch) Pause(ctx context.Context, o Order) (until time.Time, _ error) {
	if o.For > 0 {
		until = time.Now().UTC().Add(o.For)
	}
	return until, s.each(ctx, o, o.For > 0, func(ctx context.Context, part Order) error { return s.pause(ctx, part, until) })
}

// pause goes into the plan first, so that an earlier one that is just ending can't end it.
func (s Switch) pause(ctx context.Context, o Order, until time.Time) error {
	h := Hold{
		ID: event.NewToken(), Routes: o.Routes, Path: o.Path, Who: o.Who, Note: redact.Cut(o.Note, maxNote),
		Since: time.Now().UTC(), Until: until, Rate: o.Rate, General: o.All && s.Grant.ActsOn(access.Everything),
	}
	if _, err := s.update(ctx, func(p *Plan) bool { p.hold(h); return true }); err != nil {
		return err
	}
	for i, name := range o.Routes {
		err := s.Client.SetPaused(ctx, name, o.Path, true)
		if errors.Is(err, store.ErrTooManyPaths) {
			_, _ = s.update(ctx, func(p *Plan) bool { p.dropHolds(o.Routes[i:], o.Path); return true }) // a hold that pauses nothing does no harm
		}
		if err == nil {
			err = s.record(ctx, name, h, event.Decision{Action: event.Pause, Who: o.Who, Note: o.Note, At: time.Now().UTC()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Resume lets routes go. Once it is in the plan, it is carried out even if this call fails.
func (s Switch) Resume(ctx context.Context, o Order) error { return s.each(ctx, o, true, s.resume) }

// split divides an order, since the routes of a timed pause that is ended early, or made longer, keep its rate and its message.
func (p Plan) split(o Order) (parts []Order) {
	rest := o
	for _, h := range p.Holds {
		if !h.timed() || h.Lifting || h.Path.Digest != o.Path.Digest {
			continue
		}
		part := o
		part.Routes, part.Rate = without(o.Routes, without(o.Routes, h.Routes)), h.Rate
		if len(part.Routes) > 0 && o.Rate == 0 && h.Rate > 0 {
			parts, rest.Routes = append(parts, part), without(rest.Routes, part.Routes)
		} else if len(part.Routes) > 0 {
			rest.watch = true
		}
	}
	if len(rest.Routes) > 0 {
		parts = append(parts, rest)
	}
	return parts
}

func (s Switch) resume(ctx context.Context, o Order) error {
	h := Hold{ID: event.NewToken(), Routes: o.Routes, Path: o.Path, Who: o.Who, Rate: o.Rate}
	p, err := s.update(ctx, func(p *Plan) bool {
		if p.hasHold(h.ID) {
			return false
		}
		p.lift(h, o.All || o.watch || o.Rate > 0)
		return true
	})
	if err == nil {
		err = s.release(ctx, p, h)
	}
	for _, name := range o.Routes {
		if err == nil {
			err = s.record(ctx, name, h, event.Decision{Action: event.Resume, Who: o.Who, Note: o.Note, At: time.Now().UTC()})
		}
	}
	return err
}

// release tells the store of a hold that is lifting. The pace comes first, or some instance would start all that it can.
func (s Switch) release(ctx context.Context, p Plan, h Hold) error {
	for _, name := range h.Routes {
		if err := s.Client.SetPace(ctx, name, p.paceOf(name)); err != nil {
			return err
		}
		if err := s.tell(ctx, name, h.Path, false); err != nil {
			return err
		}
	}
	_, err := s.update(ctx, func(p *Plan) bool {
		known := p.hasHold(h.ID)
		p.Holds = slices.DeleteFunc(p.Holds, func(other Hold) bool { return other.ID == h.ID })
		return known
	})
	return err
}

// tell sets a pause in the store, and sets it back if a person has changed the plan meanwhile.
func (s Switch) tell(ctx context.Context, route string, path event.Path, paused bool) error {
	defer s.Client.Wake(route)
	for ; ; paused = !paused {
		if err := s.Client.SetPaused(ctx, route, path, paused); err != nil {
			return err
		}
		p, err := s.Plan(ctx)
		if _, held := p.HoldOf(route, path); held == paused || err != nil {
			return err
		}
	}
}

// record keeps a decision. Its serial follows from the hold and the time, so that two instances that record the end of one pause make one.
func (s Switch) record(ctx context.Context, route string, h Hold, d event.Decision) error {
	review := event.Review{Serial: event.SerialOf(d.At, h.ID+route), Decision: d, Path: h.Path.Name, Rate: h.Rate}
	if d.Action == event.Pause {
		review.Until = h.Until
	}
	s.Client.Log.Info("a route was paused or resumed",
		zap.String("route", route), zap.Bool("one_path", h.Path.Name != ""), zap.Bool("paused", d.Action == event.Pause), zap.String("who", d.Who))
	return s.Client.PutReviews(ctx, route, []event.Review{review})
}
