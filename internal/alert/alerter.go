package alert

import (
	"context"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/store"
)

// Memory holds the alerts that could not be stored. It outlives reloads. The zero value is ready.
type Memory struct {
	mu     sync.Mutex
	ledger string
	// active says of each active condition where people heard of it from.
	active map[string]origin
}

type origin int

const (
	fromNowhere origin = iota
	fromStore
	fromMemory
)

// Load implements store.Records, for the one record of an outbox.
func (m *Memory) Load(context.Context, idempotency.Digest) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ledger, nil
}

// Swap implements store.Records.
func (m *Memory) Swap(_ context.Context, s store.Swap) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ledger == s.Old {
		m.ledger = s.New
	}
	return m.ledger, nil
}

func (m *Memory) originOf(a Alert) origin {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.active[a.kind()]
}

func (m *Memory) note(a Alert, active bool, from origin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.active == nil {
		m.active = map[string]origin{}
	}
	if active {
		m.active[a.kind()] = from
	} else {
		delete(m.active, a.kind())
	}
}

// Alerter is an Outbox in the store, with one in memory for when the store can't take an alert.
type Alerter struct {
	stored, unstored *Outbox
	memory           *Memory
}

// NewAlerter returns an alerter that sends nothing until it is [Alerter.Run].
func NewAlerter(records store.Records, memory *Memory, c Config) *Alerter {
	return &Alerter{stored: NewOutbox(records, c), unstored: NewOutbox(memory, c), memory: memory}
}

// Run sends until the context ends.
func (al *Alerter) Run(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { al.unstored.Run(ctx.Done()) })
	al.stored.Run(ctx.Done())
	both.Wait()
}

// Add is [Outbox.Add].
func (al *Alerter) Add(ctx context.Context, id string, a Alert) error {
	return al.stored.Add(ctx, id, a)
}

// AddFor is [Outbox.AddFor].
func (al *Alerter) AddFor(ctx context.Context, to Audience, id string, a Alert) error {
	return al.stored.AddFor(ctx, to, id, a)
}

// Forget takes an event's error out of the alerts that are still to be sent.
func (al *Alerter) Forget(ctx context.Context, eventID string) error {
	forget := func(l *ledger, _ time.Time) bool { return l.forget(eventID) }
	_, _ = al.unstored.update(ctx, forget) // memory doesn't fail
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_, err := al.stored.update(ctx, forget)
	return err
}

// AddUnstored sends an alert from memory. It is lost if the process ends first.
func (al *Alerter) AddUnstored(id string, a Alert) {
	_ = al.unstored.Add(context.Background(), id, a) // memory doesn't fail
}

// SetCondition is [Outbox.SetCondition]. If that fails, a condition that begins goes out from memory, and so does its end.
func (al *Alerter) SetCondition(ctx context.Context, a Alert, active bool) error {
	if al.memory.originOf(a) == fromMemory {
		al.SetUnstoredCondition(a, active)
		if active {
			return nil
		}
	}
	if err := al.stored.SetCondition(ctx, a, active); err != nil {
		al.SetUnstoredCondition(a, active)
		return err
	}
	al.memory.note(a, active, fromStore)
	return nil
}

// SetUnstoredCondition leaves the store alone. It does nothing for a condition that people have heard of from there.
func (al *Alerter) SetUnstoredCondition(a Alert, active bool) {
	if from := al.memory.originOf(a); from == fromMemory || active && from == fromNowhere {
		al.memory.note(a, active, fromMemory)
		_ = al.unstored.SetCondition(context.Background(), a, active) // memory doesn't fail
	}
}
