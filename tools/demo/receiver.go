package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// fault is how the receiver fails an event. It fails only so many times, so that a replay succeeds.
type fault struct {
	times   int
	status  int
	message string
	delay   time.Duration
}

// attempts is `retry { attempts }` in the Caddyfile.
const attempts = 3

// faults is keyed by the customer that an event names. A rejection must come after
// `wait` to leave a dead letter: a sender that is still waiting is told instead.
var faults = map[string]fault{
	"Birch Bakery":    {times: 1, status: 500, message: "socket hang up"},
	"Cobalt Cycles":   {times: attempts, status: 500, message: "The warehouse API answered: rate limit exceeded"},
	"Dune Outfitters": {times: attempts, status: 500, message: "TypeError: Cannot read properties of undefined (reading 'postcode')"},
	"Ember Lighting":  {times: attempts, status: 500, message: "The CRM refused the request: invalid API key"},
	"Fjord Freight":   {times: 1, status: 422, message: "Validation failed: vat_number is required", delay: time.Second},
	"Garnet Games":    {times: attempts, status: 500, message: "Error in workflow"},
	"Heron Hotels":    {times: attempts, status: 504, delay: 3 * time.Second},
}

type receiver struct {
	mu    sync.Mutex
	tries map[string]int
}

func newReceiver() *receiver { return &receiver{tries: map[string]int{}} }

func (rc *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var event payload
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	rc.mu.Lock()
	rc.tries[event.ID]++
	try := rc.tries[event.ID]
	rc.mu.Unlock()

	answer := faults[event.Customer]
	if try > answer.times {
		answer = fault{status: http.StatusOK, message: "Workflow finished", delay: time.Duration(20+event.Cents%150) * time.Millisecond}
	}
	sleep(r.Context(), answer.delay)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.status)
	fmt.Fprintf(w, `{"message":%q}`, answer.message)
}
