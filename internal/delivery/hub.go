package delivery

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Hub is a store and the senders that wait on it. It outlives reloads, so that
// a sender who came under one configuration hears from the next.
type Hub struct {
	store store.Store

	mu      sync.Mutex
	wakes   map[string]chan struct{}
	waiters map[event.ID]*waiter
	// unanswered holds, by route, the token of a Lease that a stopped dispatcher never heard back from.
	unanswered sync.Map

	// engines counts those at work on this store, and successors those that will empty it.
	engines, successors atomic.Int32
	moving              atomic.Bool
	// claims lets a successor wait out the claims under way.
	claims sync.RWMutex

	traffic    tally
	conditions conditions
}

// NewHub returns a hub on the given store.
func NewHub(s store.Store) *Hub {
	return &Hub{store: s, wakes: map[string]chan struct{}{}, waiters: map[event.ID]*waiter{}}
}

// Idle reports whether no engine works on the store.
func (h *Hub) Idle() bool { return h.engines.Load() == 0 }

// Store returns the hub's store.
func (h *Hub) Store() store.Store { return h.store }

func (h *Hub) wakeChannel(route string) chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.wakes[route] == nil {
		h.wakes[route] = make(chan struct{}, 1)
	}
	return h.wakes[route]
}

// wake has a route's dispatcher look for work.
func (h *Hub) wake(route string) {
	select {
	case h.wakeChannel(route) <- struct{}{}:
	default:
	}
}

// waiter is a sender that has had no answer yet. Whoever takes it from the hub owes it one.
type waiter struct {
	deadline time.Time
	answer   chan Answer
	// local is set while this process runs the event's attempt.
	local atomic.Bool
}

func (h *Hub) addWaiter(id event.ID, deadline time.Time) *waiter {
	w := &waiter{deadline: deadline, answer: make(chan Answer, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiters[id] = w
	return w
}

func (h *Hub) waiter(id event.ID) *waiter {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.waiters[id]
}

func (h *Hub) takeWaiter(id event.ID) *waiter {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.waiters[id]
	delete(h.waiters, id)
	return w
}

// tell answers the event's sender, if it still waits.
func (h *Hub) tell(a Answer) {
	if w := h.takeWaiter(a.ID); w != nil {
		w.answer <- a
	}
}

// postpone acknowledges the event if its next attempt comes too late for its sender.
func (h *Hub) postpone(id event.ID, delay time.Duration) {
	if w := h.waiter(id); w != nil && delay >= time.Until(w.deadline) {
		h.tell(Answer{Result: Queued, ID: id})
	}
}
