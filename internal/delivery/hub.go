package delivery

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Hub is a store and the senders that wait on it. It outlives reloads, so that
// a sender who came under one configuration hears from the next.
type Hub struct {
	store store.Store

	mu      sync.Mutex
	queues  map[string]*queue
	waiters map[event.ID]*waiter
	// unanswered holds, by route, the token of a Lease that a stopped dispatcher never heard back from.
	unanswered sync.Map

	// engines counts those at work on this store, and successors those that will empty it.
	engines, successors atomic.Int32
	moving              atomic.Bool
	// claims lets a successor wait out the claims under way.
	claims sync.RWMutex
	// pausing keeps a resume from crossing with the carrying of a pause to a successor.
	pausing *semaphore.Weighted

	traffic    tally
	conditions conditions
}

// NewHub returns a hub on the given store.
func NewHub(s store.Store) *Hub {
	return &Hub{store: s, pausing: semaphore.NewWeighted(1), queues: map[string]*queue{}, waiters: map[event.ID]*waiter{}}
}

// Idle reports whether no engine works on the store.
func (h *Hub) Idle() bool { return h.engines.Load() == 0 }

// Store returns the hub's store.
func (h *Hub) Store() store.Store { return h.store }

func (h *Hub) queue(route string) *queue {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.queues[route] == nil {
		h.queues[route] = &queue{woken: make(chan struct{}, 1)}
	}
	return h.queues[route]
}

func (h *Hub) wake(route string) { h.queue(route).wake() }

// maxCarried is the size of a route's events in hand at which a process takes no more.
const maxCarried = 128 << 20

// queue is this process's side of a route's schedule.
type queue struct {
	woken   chan struct{}
	carried atomic.Int64
}

// wake has the route's dispatcher look for work.
func (q *queue) wake() {
	select {
	case q.woken <- struct{}{}:
	default:
	}
}

func (q *queue) full() bool { return q.carried.Load() >= maxCarried }

// carry counts an event's size while a worker has it in memory.
func (q *queue) carry(size int64) (putDown func()) {
	q.carried.Add(size)
	return func() {
		if left := q.carried.Add(-size); left < maxCarried && left+size >= maxCarried {
			q.wake()
		}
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
