package worker

import (
	"sync"
	"sync/atomic"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// Queues is what one process knows of the work on one store. It outlives reloads. The zero value is ready.
type Queues struct {
	mu     sync.Mutex
	routes map[string]*queue
}

func (qs *Queues) of(route string) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.routes == nil {
		qs.routes = map[string]*queue{}
	}
	if qs.routes[route] == nil {
		qs.routes[route] = &queue{woken: make(chan struct{}, 1), transfers: store.NewTransfers()}
	}
	return qs.routes[route]
}

const (
	// maxBatch is how many attempts are leased in one call. How many run at once is up to the route's concurrency.
	maxBatch = 64
	// maxWorkers is how many jobs of each other task a process runs at once for a route.
	maxWorkers = 32
)

// maxBytes is, for each task, the size of a route's events in memory at which a process takes no more.
var maxBytes = [event.Tasks]int64{event.AttemptTask: 128 << 20, event.TriageTask: 32 << 20, event.AlertTask: 32 << 20, event.OnFailureTask: 32 << 20}

// queue is this process's side of one route's schedules.
type queue struct {
	woken     chan struct{}
	transfers store.Transfers
	busy      [event.Tasks]struct{ jobs, bytes atomic.Int64 }
	// unanswered is the token of a Lease that a stopped dispatcher never heard back from.
	unanswered atomic.Pointer[string]
}

// wake has the route's dispatcher look for work.
func (q *queue) wake() {
	select {
	case q.woken <- struct{}{}:
	default:
	}
}

// room returns how many more jobs of a task to ask for.
func (q *queue) room(task event.Task) int {
	switch busy := &q.busy[task]; {
	case busy.bytes.Load() >= maxBytes[task]:
		return 0
	case task == event.AttemptTask:
		return maxBatch
	default:
		return max(maxWorkers-int(busy.jobs.Load()), 0)
	}
}

// occupy counts a job until release is called.
func (q *queue) occupy(task event.Task, size int64) (release func()) {
	busy := &q.busy[task]
	busy.jobs.Add(1)
	busy.bytes.Add(size)
	return func() {
		busy.jobs.Add(-1)
		// The end of an attempt wakes the dispatcher only if it had stopped asking for them.
		if left := busy.bytes.Add(-size); task != event.AttemptTask || left < maxBytes[task] && left+size >= maxBytes[task] {
			q.wake()
		}
	}
}
