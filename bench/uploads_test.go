package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	uploads = 200
	// memoryBound is what docs/performance.md states for one route.
	memoryBound = 1536 * mib
)

// BenchmarkUploads sends the largest bodies all at once, to an upstream that is slow enough to let them pile up.
func BenchmarkUploads(b *testing.B) {
	large := []byte(payload(16 * mib))
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := io.WriteString(zipper, `"`+strings.Repeat("x", 16*mib-2)+`"`)
	require.NoError(b, err)
	require.NoError(b, zipper.Close())

	heading(fmt.Sprint(uploads, " uploads of 16 MiB at once"), "Seconds", "Refusals", "Peak MiB")
	for _, s := range stores {
		for _, kind := range []upload{{name: "with a length", body: large}, {name: "chunked", body: large, chunked: true}, {name: "gzip", body: zipped.Bytes(), encoding: "gzip"}} {
			r := s.with("history 0").with("max_pending 1000 4GiB").start(b, func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(500 * time.Millisecond)
				answer(w, r)
			})
			began := time.Now()
			refusals, peak := r.flood(kind)
			fmt.Printf("| %s, %s | %.0f | %d | %.0f |\n", s.name, kind.name, time.Since(began).Seconds(), refusals, peak/mib)
			assert.Less(b, peak, float64(memoryBound), "%s, %s", s.name, kind.name)
			r.stop()
		}
	}
}

type upload struct {
	name, encoding string
	body           []byte
	chunked        bool
}

// flood returns once each upload is delivered. Its senders try again after a refusal.
func (r *rig) flood(u upload) (refusals int64, peak float64) {
	var (
		senders sync.WaitGroup
		refused atomic.Int64
	)
	r.keys.Store(uploads)
	deadline := time.Now().Add(5 * time.Minute)
	for key := range uploads {
		senders.Go(func() {
			for !r.upload(u, key) && time.Now().Before(deadline) {
				refused.Add(1)
				time.Sleep(time.Second)
			}
		})
	}
	for r.received.Load() < uploads && time.Now().Before(deadline) {
		peak = max(peak, r.memory())
		time.Sleep(5 * time.Millisecond)
	}
	senders.Wait()
	r.caddy.AwaitIdle(route)
	r.drain()
	return refused.Load(), peak
}

func (r *rig) upload(u upload, key int) bool {
	request, err := http.NewRequestWithContext(r.b.Context(), http.MethodPost, "http://"+r.caddy.Addr, bytes.NewReader(u.body))
	if !assert.NoError(r.b, err) {
		return true
	}
	// The path is part of a key, so all senders can share one body.
	request.URL.Path = fmt.Sprint("/hook/", key)
	request.Header.Set("Idempotency-Key", "upload")
	request.Header.Set("Content-Encoding", u.encoding)
	if u.chunked {
		request.ContentLength = -1
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return false // a refusal closes the connection, which can overtake the answer
	}
	defer answer.Body.Close()
	return answer.StatusCode/100 == 2
}
