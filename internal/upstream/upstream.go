// Package upstream sends a stored request through an HTTP handler, and decides whether it may have reached anybody.
package upstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/hookguard/hookguard/internal/event"
)

// Sender sends one request, once.
type Sender interface {
	Send(ctx context.Context, r event.Request, body []byte, call *Call) Exchange
}

// Call says how the reply to one Send is read, and tells how far it has got.
type Call struct {
	// Keep is how many bytes of the reply's body are kept.
	Keep int64
	// Relay, if set, is offered the start of a reply that comes piece by piece or outgrows Keep.
	// The stream that it returns, if any, gets the whole body, and is the caller's to close.
	Relay func(start event.Reply) *Stream
	// Connected is set once the request has a connection, and Answered once its status has come.
	Connected, Answered atomic.Bool
}

// Dialer is a Sender whose servers can be checked without sending them a request.
type Dialer interface {
	Addresses() []string
	Dial(ctx context.Context, address string) error
}

// Exchange is what came of one Send.
type Exchange struct {
	// Reply is nil if no status arrived.
	Reply *event.Reply
	// Partial means the reply's body was too large to keep, or broke off.
	Partial bool
	// Broken means the second.
	Broken bool
	// Unsent means the request provably reached nobody.
	Unsent bool
	// Err says why there is no reply.
	Err error
}

// Handler is a Sender that runs handlers in this process, such as a reverse proxy, with no client behind them.
type Handler func(http.ResponseWriter, *http.Request) Failure

// Failure is how a Handler ended. The zero value means without an error.
type Failure struct {
	Err error
	// Status is the one that the handler would have answered its error with, or 0.
	Status int
	// Dialing means that the handler knows that it had no connection.
	Dialing bool
}

var errUnanswered = errors.New("no handler answered the request")

// Send implements Sender.
func (h Handler) Send(ctx context.Context, stored event.Request, body []byte, call *Call) Exchange {
	return send(ctx, stored, body, call, func(w *recorder, r *http.Request) Failure {
		w.header = http.Header{}
		return h(w, r)
	})
}

func send(ctx context.Context, stored event.Request, body []byte, call *Call, serve server) Exchange {
	r, err := restore(stored, body)
	if err != nil {
		return Exchange{Err: err, Unsent: true}
	}
	wire := &wireWatch{call: call}
	if isReplayable(&r) {
		ctx, wire.cancel = context.WithCancelCause(ctx)
		defer wire.cancel(nil)
	}
	w := &recorder{call: call}
	failure := serve.guarded(w, r.WithContext(wire.attach(ctx)))

	const clientClosedRequest = 499 // what reverse_proxy writes for a cancelled context
	if x := w.result(); x.Reply != nil && (ctx.Err() == nil || x.Reply.Status != clientClosedRequest) {
		x.Broken = failure.Err != nil
		x.Partial = x.Partial || x.Broken
		return x
	}
	if ctx.Err() == nil && failure.Status/100 == 4 {
		// A handler such as basic_auth has refused the request.
		return Exchange{Reply: &event.Reply{Status: failure.Status, Header: http.Header{}}}
	}
	// Other transports than HTTP's tell nothing of their connections, so silence alone proves nothing.
	triedToConnect := wire.dialed.Load() || failure.Dialing || failure.Status == http.StatusServiceUnavailable
	return Exchange{Err: cmp.Or(context.Cause(ctx), failure.Err, errUnanswered), Unsent: triedToConnect && !call.Connected.Load()}
}

type server func(*recorder, *http.Request) Failure

// guarded turns a panic into an error. reverse_proxy panics when a reply breaks off.
func (serve server) guarded(w *recorder, r *http.Request) (failure Failure) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = Failure{Err: fmt.Errorf("the handler aborted: %v", cause)}
		}
	}()
	return serve(w, r)
}

// restore builds a request as a server would have. It has no GetBody, so that
// Go's transport can't send it a second time.
func restore(stored event.Request, body []byte) (http.Request, error) {
	target, err := url.ParseRequestURI(stored.URI)
	if err != nil {
		return http.Request{}, errors.New("the stored request's path is malformed")
	}
	r := http.Request{
		Method: stored.Method, URL: target, RequestURI: stored.URI, Host: stored.Host, Header: stored.Header,
		Proto: stored.Proto, RemoteAddr: stored.RemoteAddr, Body: http.NoBody, ContentLength: int64(len(body)),
	}
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(stored.Proto)
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	if stored.TLS {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	return r, nil
}
