package chaos

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	workTime = 5 * time.Millisecond
	apiPath  = "/api/"
)

// receive is n8n's API, n8n's webhook for a followed route, and a plain receiver for the others.
func (r *rig) receive(w http.ResponseWriter, req *http.Request) {
	if strings.HasPrefix(req.URL.Path, apiPath) {
		r.n8n.ServeHTTP(w, req)
		return
	}
	request, _ := strconv.Atoi(req.URL.Query().Get("n")) // book checks it
	r.mu.Lock()
	r.newestRun = max(r.newestRun, request)
	r.mu.Unlock()
	select {
	case r.progress <- struct{}{}:
	default:
	}
	if r.mix.laneOf(request).flow == followed {
		r.n8n.ServeHTTP(w, req)
	}
	time.Sleep(workTime)
}

// awaitRun returns as a request, or a later one, begins to run. Polling would miss the attempts in flight.
func (r *rig) awaitRun(request int) {
	deadline := time.After(patience)
	for {
		select {
		case <-r.progress:
		case <-deadline:
			r.t.Fatalf("deliveries stopped before request %d", request)
		}
		r.mu.Lock()
		reached := r.newestRun >= request
		r.mu.Unlock()
		if reached {
			return
		}
	}
}

// book moves the receiver's hits into the entries, where they take a tenth of the room.
func (r *rig) book() {
	for _, hit := range r.receiver.TakeHits() {
		if strings.HasPrefix(hit.URI, apiPath) {
			continue
		}
		require.NotEmpty(r.t, hit.EventID())
		_, query, _ := strings.Cut(hit.URI, "?n=")
		request := r.number(query)
		for place, n := range r.mix.laneOf(request).carried(r.t, r.mix, request, hit) {
			r.entries[n].runs = append(r.entries[n].runs, run{
				id: hit.EventID(), at: hit.At.Add(time.Duration(place)),
				attempt: r.number(hit.Header.Get("Hookguard-Attempt")), instance: r.number(hit.Header.Get("Instance")),
			})
		}
	}
}

func (r *rig) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(r.t, err)
	return n
}
