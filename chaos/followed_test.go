package chaos

import (
	"encoding/json"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/n8n/n8ntest"
)

// startN8n returns an n8n that answers at once, and whose runs end as [planRun] says.
func startN8n(t *testing.T) *n8ntest.Server {
	n8n := new(n8ntest.Server)
	n8n.Set(func(s *n8ntest.Settings) { s.Recent, s.Plan = true, planRun })
	// Only a later execution proves that a cut-off attempt has started none. Without a
	// scheduled workflow, such an event would wait a minute whenever the senders rest.
	var schedule sync.WaitGroup
	schedule.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				n8n.Foreign("trigger", n8ntest.Run{})
			case <-t.Context().Done():
				return
			}
		}
	})
	t.Cleanup(schedule.Wait)
	return n8n
}

// planRun has one run in 20 fail once, one in 100 twice, and one in 500 for good.
func planRun(body string, nth int) n8ntest.Run {
	var sent struct {
		Request int `json:"webhookId,string"`
	}
	_ = json.Unmarshal([]byte(body), &sent) // the ledger checks every body
	switch turn := sent.Request / len(fullMix); {
	case turn%500 == 3:
		return n8ntest.TypeError
	case turn%100 == 2 && nth <= 2, turn%20 == 1 && nth == 1:
		return n8ntest.Overloaded
	}
	return n8ntest.Run{}
}

// endings lists how the followed events have ended.
type endings struct {
	followed                     int
	succeeded, resumed, dead     []int
	failedUnseen, resumedTooMuch []int
}

// add holds what n8n did for event n against what hookguard made of it. As no event
// is left running, one that is not a dead letter is one that hookguard counts as delivered.
func (e *endings) add(n int, dead bool, did n8ntest.Count) {
	e.followed++
	switch {
	case dead:
		e.dead = append(e.dead, n)
	case did.Succeeded == 0:
		e.failedUnseen = append(e.failedUnseen, n)
	case did.Resumed > 0:
		e.resumed = append(e.resumed, n)
	default:
		e.succeeded = append(e.succeeded, n)
	}
	// A request can lead to one success. The ledger judges further requests as it does any repeat.
	if did.Succeeded > did.Sent {
		e.resumedTooMuch = append(e.resumedTooMuch, n)
	}
}

func (r *rig) endings() (e endings) {
	for request := range r.senders.acknowledged {
		if n := r.mix.firstEvent(request); r.mix.laneOf(request).flow == followed {
			e.add(n, r.entries[n].dead, r.n8n.Count(r.mix.body(request)))
		}
	}
	return e
}

func TestEndings(t *testing.T) {
	var e endings
	e.add(0, false, n8ntest.Count{Sent: 1, Succeeded: 1})
	e.add(1, false, n8ntest.Count{Sent: 1, Resumed: 2, Succeeded: 1})
	e.add(2, true, n8ntest.Count{Sent: 1})
	e.add(3, false, n8ntest.Count{Sent: 1, Resumed: 1})
	e.add(4, false, n8ntest.Count{Sent: 1, Resumed: 2, Succeeded: 2})
	require.Equal(t, endings{
		followed: 5, succeeded: []int{0}, resumed: []int{1, 4}, dead: []int{2}, failedUnseen: []int{3}, resumedTooMuch: []int{4},
	}, e)
}
