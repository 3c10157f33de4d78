package testkit

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"
)

// RedisProxy relays connections to a [Redis], and can slow down or lose a reply on the way.
type RedisProxy struct {
	Addr string // host:port

	target string
	marker atomic.Pointer[[]byte]
	lost   atomic.Int64
	link   *rate.Limiter
}

// StartRedisProxy starts a proxy that stops accepting when the test ends.
func StartRedisProxy(t testing.TB, target *Redis) *RedisProxy {
	t.Helper()
	p := &RedisProxy{Addr: Loopback(FreePort(t)), target: target.Addr, link: rate.NewLimiter(rate.Inf, pumpBuffer)}
	listener, err := listen(p.Addr)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(conn)
		}
	}()
	return p
}

// URL returns the proxy's redis:// URL.
func (p *RedisProxy) URL() string { return "redis://" + p.Addr }

// LoseReplyTo lets Redis run the next command that contains marker, and closes
// the connection in place of the reply.
func (p *RedisProxy) LoseReplyTo(marker string) { p.marker.Store(new([]byte(marker))) }

// Throttle has the replies of all connections share so many bytes a second.
func (p *RedisProxy) Throttle(bytesPerSecond int) { p.link.SetLimit(rate.Limit(bytesPerSecond)) }

// Lost returns the number of replies lost so far.
func (p *RedisProxy) Lost() int { return int(p.lost.Load()) }

func (p *RedisProxy) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	var marked atomic.Bool
	go pump(server, client, func(command []byte) bool {
		if marker := p.marker.Load(); marker != nil && bytes.Contains(command, *marker) {
			marked.Store(true)
		}
		return true
	})
	pump(client, server, func(reply []byte) bool {
		_ = p.link.WaitN(context.Background(), len(reply)) // a reply fits in one burst
		// After an error such as NOSCRIPT, the command hasn't run yet.
		lose := marked.Swap(false) && reply[0] != '-' && p.marker.Swap(nil) != nil
		if lose {
			p.lost.Add(1)
		}
		return !lose
	})
}

const pumpBuffer = 64 << 10

// pump copies while pass allows, and then closes to.
func pump(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buf := make([]byte, pumpBuffer)
	for {
		n, err := from.Read(buf)
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
