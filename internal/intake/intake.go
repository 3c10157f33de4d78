// Package intake turns a sender's request into an event, and the result into an answer.
package intake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/provider"
)

// Gate is the front of one route.
type Gate struct {
	Route            *delivery.Route
	Keys             idempotency.Reader
	RejectMissingKey bool
	Methods          []string
	AckStatus        int
	// Hold, if set, picks the requests that need a person's approval.
	Hold func(*http.Request) bool
	// Allow lists the client addresses that may send. Empty means all.
	Allow   []netip.Prefix
	Log     *zap.Logger
	Metrics *metrics.Set

	uploads  uploads
	provider *provider.Provider
	// signer is the sender of every verified event.
	signer idempotency.Digest

	missingKeyWarning, refusalWarning, signatureWarning rate.Sometimes
}

// NewGate returns a gate with the default settings.
func NewGate(r *delivery.Route, log *zap.Logger, m *metrics.Set) *Gate {
	return &Gate{
		Route: r,
		Keys: idempotency.Reader{
			Keys:  [][]idempotency.Part{mustParse("json:webhookId"), mustParse("header:Idempotency-Key")},
			Scope: mustParse("header:Authorization"),
		},
		Methods:   []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AckStatus: http.StatusAccepted,
		Log:       log.With(zap.String("route", r.Name)),
		Metrics:   m,

		uploads:           newUploads(),
		missingKeyWarning: rate.Sometimes{Interval: time.Minute},
		signatureWarning:  rate.Sometimes{Interval: time.Minute},
		refusalWarning:    rate.Sometimes{Interval: 10 * time.Second},
	}
}

func mustParse(texts ...string) []idempotency.Part {
	parts, err := idempotency.ParseParts(texts...)
	if err != nil {
		panic(err)
	}
	return parts
}

// Origin is what Caddy knows of a request beyond its fields.
type Origin struct {
	// Client is the client's address, by Caddy's trusted_proxies.
	Client string
	// URI is the path and query before any rewrite.
	URI string
}

// Serve answers a request. If it returns false it has written nothing, and the
// request should go straight to the upstream.
func (g *Gate) Serve(e *delivery.Engine, w http.ResponseWriter, r *http.Request, origin Origin) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "Hookguard-") {
			delete(r.Header, name)
		}
	}
	answered, err := g.serve(e, w, r, origin)
	if err != nil {
		g.fail(w, g.unverified(err))
	}
	return answered || err != nil
}

func (g *Gate) serve(e *delivery.Engine, w http.ResponseWriter, r *http.Request, origin Origin) (bool, error) {
	if !g.allows(origin.Client) {
		return false, &Error{http.StatusForbidden, "this address may not send to this route"}
	}
	if g.provider != nil {
		if handshake, err := g.provider.OpenHandshake(message(r, origin, nil)); handshake != nil || err != nil {
			// Nothing of it is verified, so no body goes on to the upstream.
			r.Body, r.ContentLength = http.NoBody, 0
			return err == nil && g.greet(w, handshake), err
		}
	}
	if !slices.Contains(g.Methods, r.Method) {
		if !g.signs() {
			return false, nil
		}
		w.Header().Set("Allow", strings.Join(g.Methods, ", "))
		return false, &Error{http.StatusMethodNotAllowed, "this route takes only signed events, by " + strings.Join(g.Methods, " or ")}
	}
	body, release, err := g.uploads.read(w, r, g.Route.MaxBody)
	defer release()
	if err != nil {
		return false, err
	}
	dropConnectionHeaders(r.Header)
	if g.provider != nil {
		if handshake, err := g.provider.Verify(message(r, origin, body), time.Now()); handshake != nil || err != nil {
			r.Body = io.NopCloser(bytes.NewReader(body))
			return err == nil && g.greet(w, handshake), err
		}
	}
	arrival, err := g.arrival(r, origin, body)
	if err != nil {
		return false, err
	}
	arrival.Stored = release
	answer, err := e.Accept(r.Context(), g.Route, arrival)
	if err == nil {
		g.answer(w, answer)
	}
	return true, err
}

func (g *Gate) allows(client string) bool {
	if len(g.Allow) == 0 {
		return true
	}
	address, err := netip.ParseAddr(client)
	return err == nil && slices.ContainsFunc(g.Allow, func(p netip.Prefix) bool { return p.Contains(address.Unmap().WithZone("")) })
}

func (g *Gate) arrival(r *http.Request, origin Origin, body []byte) (delivery.Arrival, error) {
	release, err := g.uploads.decode(r, body)
	if err != nil {
		return delivery.Arrival{}, err
	}
	defer release()
	identity, err := g.identify(r, body)
	if err != nil {
		return delivery.Arrival{}, err
	}
	a := delivery.Arrival{
		Identity: identity, Path: idempotency.Sum(idempotency.NormalizePath(r.URL.Path)), Request: snapshot(r), Body: body,
	}
	if g.Hold != nil {
		r.Body = io.NopCloser(bytes.NewReader(body)) // a matcher may read it
		a.Hold = g.Hold(r)
		r.Body = http.NoBody
	}
	// Copies under one scope have shown the same credentials. Without any, only the address tells senders apart.
	if g.signs() {
		a.Sender = g.signer
	} else if !identity.Scoped {
		a.Sender = idempotency.Sum(origin.Client)
	}
	return a, nil
}

func (g *Gate) identify(r *http.Request, body []byte) (idempotency.Identity, error) {
	keys := g.Keys
	keys.MaxBody = g.Route.MaxBody
	if g.provider != nil {
		r = r.WithContext(r.Context())
		r.Header = g.provider.KeyHeader(r.Header)
	}
	identity, err := keys.Identify(r, body)
	switch {
	case errors.Is(err, idempotency.ErrTooLarge):
		return identity, &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("%v: the limit is %d bytes", err, keys.MaxBody)}
	case err != nil:
		return identity, &Error{http.StatusBadRequest, err.Error()}
	case identity.Key != "":
		return identity, nil
	}
	g.Metrics.MissingKeys.WithLabelValues(g.Route.Name).Inc()
	if g.RejectMissingKey {
		return identity, &Error{http.StatusBadRequest, "the request has no key: expected " + g.expectedKeys()}
	}
	g.missingKeyWarning.Do(func() {
		g.Log.Warn("a request has no key, so its copies can't be recognised", zap.String("expected", g.expectedKeys()))
	})
	return identity, nil
}

func (g *Gate) expectedKeys() string {
	var lines []string
	for _, parts := range g.Keys.Keys {
		lines = append(lines, strings.Trim(fmt.Sprint(parts), "[]"))
	}
	expected := strings.Join(lines, ", or ")
	if strings.Contains(expected, "json:") {
		expected += " (a JSON key is a string or number, in a body that is valid JSON)"
	}
	return expected
}
