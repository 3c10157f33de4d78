package intake

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/handover"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/provider"
	"github.com/hookguard/hookguard/internal/store"
)

// resignAfter is when a delivery counts as late. Paddle's SDK allows five seconds in all.
const resignAfter = time.Second

// Anyone can hand over a secret, and each is a write to the store.
const handoversPerSecond, handoverBurst = 0.2, 10

// resign vouches only for events that this provider verified when they came, as they came or as a person has amended them.
func (h *Handler) resign(ev *event.Event, r *event.Request) {
	if ev.Sender != h.signer {
		return
	}
	messageOf := func(f event.Form) provider.Message {
		return provider.Message{Method: f.Method, Host: f.Host, URI: f.URI, Header: f.Header, Body: f.Body}
	}
	m, now := messageOf(event.Form{Request: *r, Body: ev.Body}), time.Now()
	if o := ev.Original; o != nil && (o.BodyReplaced || o.Request.URI != r.URI) {
		h.provider.SignAmended(&m, messageOf(event.FormOf(ev.AsReceived())), now)
	} else if now.Sub(ev.ReceivedAt) >= resignAfter {
		h.provider.Resign(&m, now)
	}
	r.URI = m.URI
}

// verify notes which secret has matched.
func (h *Handler) verify(receiver *delivery.Receiver, m provider.Message) (*provider.Handshake, error) {
	handshake, secret, err := h.provider.Verify(m, time.Now())
	if tags := h.Route.SecretTags; secret > 0 && secret <= len(tags) {
		receiver.Traffic.CountMatch(tags[secret-1])
	}
	return handshake, err
}

// refusalOf tells what an error was for. One for a request with no signature, on a route that needs one, is a scanner's.
func (h *Handler) refusalOf(r *http.Request, origin Origin, status int, err error) delivery.Refusal {
	refusal := delivery.Refusal{Status: status}
	switch failure, unverified := errors.AsType[*provider.Error](err); {
	case unverified && failure.Reason != provider.Missing:
		refusal.Ground = delivery.BadSignature
	case status == http.StatusRequestEntityTooLarge && (!h.signs() || !h.provider.LacksSignature(message(r, origin, nil))):
		refusal.Ground = delivery.TooLarge
	case errors.Is(err, store.ErrFull):
		refusal.Ground = delivery.QueueFull
	}
	return refusal
}

func (h *Handler) signs() bool { return h.provider != nil && h.provider.Signs() }

// message has the URI as it came, which no rewrite changes.
func message(r *http.Request, origin Origin, body []byte) provider.Message {
	return provider.Message{Method: r.Method, Host: r.Host, URI: origin.URI, Header: r.Header, Body: body}
}

// greet answers a handshake. It reports false if the upstream must do that.
func (h *Handler) greet(w http.ResponseWriter, handshake *provider.Handshake) bool {
	if handshake.Reply == nil {
		return false
	}
	h.mark(w, resultHandshake)
	maps.Copy(w.Header(), handshake.Header)
	writeReply(w, cmp.Or(handshake.Status, http.StatusOK), handshake.Reply)
	return true
}

func writeReply(w http.ResponseWriter, status int, reply *provider.Reply) {
	if reply.ContentType != "" {
		w.Header().Set("Content-Type", reply.ContentType)
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, reply.Body) // fails only if the sender has left
}

// keepSecret stores the secret that a handshake hands over, if it has one, for the admin to read.
func (h *Handler) keepSecret(receiver *delivery.Receiver, handshake *provider.Handshake, origin Origin) error {
	if handshake.Secret == "" {
		return nil
	}
	if !h.handovers.Allow() {
		return &Error{http.StatusTooManyRequests, "this route has had too many handshakes: try again in a few seconds"}
	}
	client, secret := receiver.Pool.Client, handover.Secret{Value: handshake.Secret, ReceivedAt: time.Now().UTC(), Client: origin.Client}
	err := client.Call(h.Route.Name, func(ctx context.Context) error { return handover.Keep(ctx, client, h.Route.Name, secret) })
	if err == nil {
		h.Log.Info("a handshake has handed over a secret: to read it, run caddy hookguard secret " + h.Route.Name)
	}
	return err
}

// turnAway is fail, with the answers to a request that could not be verified.
func (h *Handler) turnAway(w http.ResponseWriter, r *http.Request, err error) (status int) {
	if notReady, ok := errors.AsType[*provider.NotReadyError](err); ok {
		h.refusalWarning.Do(func() { h.Log.Error("refusing events", zap.Error(err), zap.NamedError("cause", notReady.Cause)) })
		h.CORS.allow(w.Header(), r)
		h.mark(w, resultRefused)
		w.Header().Set("Retry-After", "30")
		problem.Write(w, http.StatusServiceUnavailable, "the event was not accepted: "+notReady.Detail)
		return http.StatusServiceUnavailable
	}
	failure, ok := errors.AsType[*provider.Error](err)
	if !ok {
		return h.fail(w, r, err)
	}
	h.Metrics.BadSignatures.WithLabelValues(h.Route.Name, string(failure.Reason)).Inc()
	h.signatureWarning.Do(func() { h.Log.Warn("refused a request that failed verification", zap.Error(err)) })
	if h.provider.BareRefusal {
		h.mark(w, resultUnauthorized)
		w.WriteHeader(http.StatusUnauthorized)
		return http.StatusUnauthorized
	}
	return h.fail(w, r, &Error{http.StatusUnauthorized, failure.Detail})
}
