package pause

import (
	"cmp"
	"context"
	"errors"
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
	MaxFor           = 30 * 24 * time.Hour
	MinRate, MaxRate = 0.001, 10_000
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
	// Watch has a resume say when the backlog is gone, also with no rate.
	Watch bool
}

// Switch carries out orders. Its client's calls have time limits of their own.
type Switch struct {
	Client *worker.Client
	// Grant is the person's. The store can't check it for the plan, which all routes share.
	Grant *access.Grant
}

func (s Switch) permit(o Order) error {
	if slices.ContainsFunc(o.Routes, func(name string) bool { return !s.Grant.ActsOn(name) }) {
		return access.ErrDenied
	}
	return nil
}

// Plan returns what is planned.
func (s Switch) Plan(ctx context.Context) (Plan, error) {
	return s.update(ctx, func(*Plan) bool { return false })
}

func (s Switch) update(ctx context.Context, change func(*Plan) bool) (Plan, error) {
	return store.Update(ctx, s.Client, planKey, planTTL, change)
}

// Pause holds routes, and returns until when. It goes into the plan first, so that an earlier pause that is just ending can't end this one.
func (s Switch) Pause(ctx context.Context, o Order) (until time.Time, _ error) {
	if err := s.permit(o); err != nil {
		return until, err
	}
	ctx = context.WithoutCancel(ctx)
	h := Hold{ID: event.NewToken(), Routes: o.Routes, Path: o.Path, Who: o.Who, Note: redact.Cut(o.Note, maxNote), Rate: o.Rate}
	if o.For > 0 {
		h.Until = time.Now().UTC().Add(o.For)
	}
	if _, err := s.update(ctx, func(p *Plan) bool { p.hold(h); return true }); err != nil {
		return h.Until, err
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
			return h.Until, err
		}
	}
	return h.Until, nil
}

// Resume lets routes go. Once it is in the plan, it is carried out even if this call fails.
func (s Switch) Resume(ctx context.Context, o Order) error {
	if err := s.permit(o); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	h := Hold{ID: event.NewToken(), Routes: o.Routes, Path: o.Path, Who: o.Who}
	p, err := s.update(ctx, func(p *Plan) bool {
		if p.hasHold(h.ID) {
			return false
		}
		// A timed pause that is ended early keeps its rate and its message.
		watch := o.Watch || o.Rate > 0
		h.Rate = o.Rate
		for _, name := range o.Routes {
			earlier, _ := p.HoldOf(name, o.Path)
			watch, h.Rate = watch || earlier.timed(), cmp.Or(h.Rate, earlier.Rate)
		}
		p.lift(h, watch)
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
		if err := s.Client.SetPaused(ctx, name, h.Path, false); err != nil {
			return err
		}
		// A person may have paused it again since the plan was read.
		now, err := s.Plan(ctx)
		if _, again := now.HoldOf(name, h.Path); again {
			err = s.Client.SetPaused(ctx, name, h.Path, true)
		}
		if s.Client.Wake(name); err != nil {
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
