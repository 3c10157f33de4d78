package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

const (
	// packedEvents is more than a route works on at once, for attempts and for alerts.
	packedEvents = 48
	// packedBound is what docs/performance.md states.
	packedBound = 768 * mib
)

// BenchmarkPackedFailures sends bodies that are small on the wire and as large as max_body once unpacked, which all become dead letters.
func BenchmarkPackedFailures(b *testing.B) {
	heading(fmt.Sprint(packedEvents, " gzipped bodies of 16 MiB"), "Seconds", "CPU for each, ms", "Peak MiB", "Slowest delivery, ms")
	body := packed(b, 16*mib)
	for _, c := range []struct {
		name     string
		conflict bool
	}{{"Each fails", false}, {"Each is a conflict", true}} {
		people, s := startInbox(b), onFile
		s.app = "triage rules\n" + people.options
		// The matcher has each body unpacked on its way in too.
		s.beside = "@noise expression `{hookguard.json.type} == \"noise\"`\n" + failingRoute("failing", "ignore @noise") + failingRoute("contested", "wait 0")
		name := "failing"
		// The upstream holds all attempts until the senders are done, so that they fail together.
		sent := make(chan struct{})
		r := s.start(b, func(w http.ResponseWriter, req *http.Request) {
			if strings.HasPrefix(req.URL.Path, "/failing/") {
				<-sent
			}
			failOrAnswer(w, req)
		})
		if c.conflict {
			name = "contested"
			r.postPacked(name, packed(b, 1<<10))
		}
		strain := r.endure(func() {
			r.postPacked(name, body)
			close(sent)
			people.await(name, packedEvents, time.Minute)
		})
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %d |\n", c.name, strain.took.Seconds(), strain.cpu/packedEvents*1e3, strain.peak/mib, strain.slowest.Milliseconds())
		assert.Equal(b, packedEvents, people.count(name), c.name)
		assert.Less(b, strain.peak, float64(packedBound), c.name)
		r.stop()
	}
}

// packed returns a gzipped JSON event of nearly the size.
func packed(b *testing.B, size int) string {
	const item = `{"sku":"item-1","note":"leave it at the door, and ring twice if nobody opens"},`
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := io.WriteString(zipper, `{"type":"order.paid","items":[`+strings.Repeat(item, size/len(item)-1)+`null]}`)
	require.NoError(b, err)
	require.NoError(b, zipper.Close())
	return zipped.String()
}

// postPacked sends a route packedEvents at once, each again after a refusal.
func (r *rig) postPacked(route, body string) {
	var senders sync.WaitGroup
	deadline := time.Now().Add(time.Minute)
	for key := range packedEvents {
		senders.Go(func() {
			for time.Now().Before(deadline) {
				request := testkit.NewRequest(r.b, http.MethodPost, "http://"+r.caddy.Addr+"/"+route+"/orders", body,
					"Content-Encoding: gzip", fmt.Sprint("Idempotency-Key: ", key))
				answer, err := http.DefaultClient.Do(request)
				if !assert.NoError(r.b, err) {
					return
				}
				if answer.Body.Close(); answer.StatusCode != http.StatusServiceUnavailable {
					return
				}
			}
		})
	}
	senders.Wait()
}
