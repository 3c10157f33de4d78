package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

// The bounds that docs/performance.md states.
const (
	readersHeld, readersPeak = 704 * mib, 2304 * mib
	attemptsFreeWithin       = 15 * time.Second
)

// BenchmarkSlowReaders has senders take the head of a large answer. Half of them then read 4 KiB a second, and the others nothing.
func BenchmarkSlowReaders(b *testing.B) {
	heading("Senders that don't read", "Peak MiB", "Heap MiB", "Goroutines for each", "Attempts free after, s", "Slowest delivery, ms")
	for _, c := range []struct {
		name, path, options string
		senders, size       int
	}{
		{"whole replies", "whole/%d", "", 200, 12 * mib},
		{"streams", "stream/%d", "", 200, 12 * mib},
		{"copies of a stored reply", "stored?copy=%d", "max_reply 16MiB", 200, 12 * mib},
		// More than a stream holds, so the attempt has to wait for its reader.
		{"streams", "stream/%d", "", 8, 48 * mib},
	} {
		s, name := onFile, fmt.Sprintf("%d %s of %d MiB", c.senders, c.name, c.size/mib)
		s.beside = "hookguard /files/* files {\nto {upstream}\n" + c.options + "\n}\n"
		r := s.start(b, serveFile(make([]byte, c.size)))
		goroutines := r.caddy.Metric("go_goroutines")
		var (
			hangUp func()
			free   time.Duration
		)
		strain := r.endure(func() {
			hangUp = r.stallReaders(c.senders, "/files/"+c.path)
			began := time.Now()
			r.caddy.AwaitIdle("files")
			free = time.Since(began)
		})
		each, held := (r.caddy.Metric("go_goroutines")-goroutines)/float64(c.senders), r.heap()
		fmt.Printf("| %s | %.0f | %.0f | %.1f | %.1f | %d |\n", name, strain.peak/mib, held/mib, each, free.Seconds(), strain.slowest.Milliseconds())
		assert.Less(b, strain.peak, float64(readersPeak), name)
		assert.Less(b, held, float64(readersHeld), name)
		assert.Less(b, free, attemptsFreeWithin, name)
		hangUp()
		testkit.Eventually(b, "the answers' memory is free", func() bool { return r.heap() < 128*mib })
		r.stop()
	}
}

func serveFile(file []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, "/files/"):
			answer(w, r)
			return
		case strings.HasPrefix(r.URL.Path, "/files/stream/"):
			_ = http.NewResponseController(w).Flush()
			time.Sleep(150 * time.Millisecond) // a reply that takes over 100 ms is streamed
		default:
			w.Header().Set("Content-Length", fmt.Sprint(len(file)))
		}
		_, _ = w.Write(file)
	}
}

// stallReaders returns once each sender has the head of the upstream's answer. path takes the sender's number.
func (r *rig) stallReaders(senders int, path string) (hangUp func()) {
	const atOnce = 8
	var starting, reading sync.WaitGroup
	conns, turns, done := make([]net.Conn, senders), make(chan struct{}, atOnce), make(chan struct{})
	for n := range conns {
		conn, err := net.Dial("tcp", r.caddy.Addr)
		require.NoError(r.b, err)
		conns[n] = conn
		turns <- struct{}{}
		starting.Go(func() {
			defer func() { <-turns }()
			fmt.Fprintf(conn, "POST "+path+" HTTP/1.1\r\nHost: bench\r\nIdempotency-Key: file\r\nContent-Length: 2\r\n\r\n{}", n)
			answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if !assert.NoError(r.b, err) || !assert.Equal(r.b, http.StatusOK, answer.StatusCode) || n%2 == 0 {
				return
			}
			reading.Go(func() {
				for tick := time.Tick(time.Second); ; {
					select {
					case <-done:
						return
					case <-tick:
						_, _ = io.CopyN(io.Discard, answer.Body, 4<<10) // it may have been cut off
					}
				}
			})
		})
		if n == 0 {
			starting.Wait() // so that copies find a stored reply
		}
	}
	starting.Wait()
	return func() {
		close(done)
		for _, conn := range conns {
			conn.Close()
		}
		reading.Wait()
	}
}
