package alert

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// Config says where alerts go, and how often.
type Config struct {
	// Name sets apart outboxes that share a store but not their channels.
	Name     string
	Channels []Channel
	// Routes tells which branches go with a channel's routes.
	Routes route.Table
	// Interval is the least time between two messages of a kind.
	Interval time.Duration
	Log      *zap.Logger
	// Observe, if set, is told of each send. Calls may overlap.
	Observe func(channel string, err error)
}

const (
	pollInterval = time.Second
	storeTimeout = 5 * time.Second
	ledgerTTL    = 30 * 24 * time.Hour
)

// Outbox stores alerts and sends them, at least once. Several may share a store.
type Outbox struct {
	config  Config
	records store.Records
	// recipients has one for each channel.
	recipients []recipient
	wake       []chan struct{}
	// turn keeps this process's writers from undoing each other's work.
	turn chan struct{}
}

// NewOutbox returns an outbox that sends nothing until it is [Outbox.Run].
func NewOutbox(records store.Records, c Config) *Outbox {
	c.Log = cmp.Or(c.Log, zap.NewNop())
	o := &Outbox{config: c, records: records, recipients: recipientsOf(c), turn: make(chan struct{}, 1)}
	for range c.Channels {
		o.wake = append(o.wake, make(chan struct{}, 1))
	}
	return o
}

// Add stores an alert for every channel that hears of its route. The same id again does nothing.
func (o *Outbox) Add(ctx context.Context, id string, a Alert) error {
	return o.enqueue(ctx, a.bounded(), hearing(a), unseen(id))
}

// AddFor is Add for the channels of one audience.
func (o *Outbox) AddFor(ctx context.Context, to Audience, id string, a Alert) error {
	return o.enqueue(ctx, a.bounded(), func(r recipient) bool { return r.ID == to.ID }, unseen(id+to.ID))
}

func hearing(a Alert) func(recipient) bool {
	return func(r recipient) bool { return r.Routes.Has(a.Route) }
}

func unseen(id string) func(*ledger, time.Time) bool {
	return func(l *ledger, _ time.Time) bool { return l.remember(id) }
}

// SetCondition alerts when a lasting condition begins and when it ends, once
// over all instances. It writes nothing while the condition stays as it is.
func (o *Outbox) SetCondition(ctx context.Context, a Alert, active bool) error {
	a = a.bounded()
	a.Condition, a.Resolved = true, !active
	if a.Resolved {
		a.Hint = "" // nothing is left to do
	}
	return o.enqueue(ctx, a, hearing(a), func(l *ledger, now time.Time) bool { return l.turn(a.kind(), active, now) })
}

func (o *Outbox) enqueue(ctx context.Context, a Alert, gets func(recipient) bool, isNews func(*ledger, time.Time) bool) error {
	if !slices.ContainsFunc(o.recipients, gets) {
		return nil
	}
	added := false
	_, err := o.update(ctx, func(l *ledger, now time.Time) bool {
		if !isNews(l, now) {
			return false
		}
		for _, r := range o.recipients {
			if gets(r) {
				l.Queues[r.queue].add(a, now)
			}
		}
		added = true
		return true
	})
	if added {
		for _, wake := range o.wake {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	}
	return err
}

func (o *Outbox) update(ctx context.Context, change func(*ledger, time.Time) bool) (ledger, error) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return ledger{}, context.Cause(ctx)
	}
	return store.Update(ctx, o.records, idempotency.Sum("alerts", o.config.Name), ledgerTTL, func(l *ledger) bool {
		now := time.Now()
		l.tidy(o.recipients, now)
		return change(l, now)
	})
}

func (o *Outbox) observe(channel string, err error) {
	if err != nil {
		o.config.Log.Warn("sending an alert failed", zap.String("channel", channel), zap.Error(err))
	}
	if o.config.Observe != nil {
		o.config.Observe(channel, err)
	}
}

// Run sends until stop is closed, then finishes and records the sends in flight.
func (o *Outbox) Run(stop <-chan struct{}) {
	var senders sync.WaitGroup
	for i, name := range Names(o.config.Channels) {
		s := &sender{outbox: o, channel: o.config.Channels[i], name: name, queue: o.recipients[i].queue, holder: rand.Text()}
		senders.Go(func() { s.run(stop, o.wake[i]) })
	}
	senders.Wait()
	<-stop
}
