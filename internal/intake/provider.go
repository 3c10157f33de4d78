package intake

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/provider"
)

// resignAfter is when a delivery counts as late. Paddle's SDK allows five seconds in all.
const resignAfter = time.Second

// UseProvider lays a preset over the gate's defaults. Explicit options go on afterwards.
func (g *Gate) UseProvider(p *provider.Provider) {
	r := g.Route
	g.provider, g.Keys.Volatile, r.Wait = p, p.Volatile, p.Wait
	if len(p.Keys) > 0 {
		g.Keys.Keys = nil
		for _, line := range p.Keys {
			g.Keys.Keys = append(g.Keys.Keys, mustParse(strings.Fields(line)...))
		}
	}
	if p.Window > 0 {
		r.Window = p.Window
	}
	if p.Name == provider.IdempotencyKey {
		g.RejectMissingKey, r.OnConflict, r.APIClients = true, delivery.ConflictReject, true
		return
	}
	g.AckStatus = http.StatusOK
	if !p.Signs() {
		return
	}
	// Whoever captured a request could otherwise make it new by changing what isn't signed.
	g.Keys.AnyHost, g.Keys.Scope = true, nil
	g.Methods = []string{http.MethodPost}
	if p.TrustsKey {
		r.OnConflict = delivery.ConflictDuplicate
	}
	if name := p.SignatureHeader(); name != "" {
		r.SecretFields = append(r.SecretFields, name)
	}
	g.signer = idempotency.Sum("verified", p.Name)
	r.Prepare = g.resign
}

// resign vouches only for events that this provider verified when they came.
func (g *Gate) resign(ev *event.Event, header http.Header) {
	if now, r := time.Now(), ev.Request; ev.Sender == g.signer && now.Sub(ev.ReceivedAt) >= resignAfter {
		g.provider.Resign(provider.Message{Method: r.Method, Host: r.Host, URI: r.URI, Header: header, Body: ev.Body}, now)
	}
}

func (g *Gate) signs() bool { return g.provider != nil && g.provider.Signs() }

// message has the URI as it came, which no rewrite changes.
func message(r *http.Request, origin Origin, body []byte) provider.Message {
	return provider.Message{Method: r.Method, Host: r.Host, URI: origin.URI, Header: r.Header, Body: body}
}

// greet answers a handshake. It reports false if the upstream must do that.
func (g *Gate) greet(w http.ResponseWriter, h *provider.Handshake) bool {
	if h.Reply == nil {
		return false
	}
	g.mark(w, resultHandshake)
	writeReply(w, http.StatusOK, h.Reply)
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

// unverified turns a failed verification into the sender's answer.
func (g *Gate) unverified(err error) error {
	failure, ok := errors.AsType[*provider.Error](err)
	if !ok {
		return err
	}
	g.Metrics.BadSignatures.WithLabelValues(g.Route.Name, string(failure.Reason)).Inc()
	g.signatureWarning.Do(func() { g.Log.Warn("refused a request that failed verification", zap.Error(err)) })
	return &Error{http.StatusUnauthorized, failure.Detail}
}
