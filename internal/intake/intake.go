// Package intake turns a sender's request into an event, and the result into an answer.
package intake

import (
	"bytes"
	"context"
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
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/provider"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/split"
)

// Handler is the front of one route.
type Handler struct {
	Outlet
	Responder
	// Branches get copies of the route's events.
	Branches []Outlet
	// Ignore, if set, picks the events that are acknowledged and dropped.
	Ignore Matcher
	Split  split.Rule
	// PartKeys are tried on a part before the lines of Keys.
	PartKeys         [][]idempotency.Part
	Keys             idempotency.Reader
	RejectMissingKey bool
	Methods          []string
	// GuardsChat takes the messages of n8n's chat for events like any other.
	GuardsChat bool
	// Allow lists the client addresses that may send. Empty means all.
	Allow   []netip.Prefix
	Log     *zap.Logger
	Metrics *metrics.Set
	Notices *notice.Board

	uploads  uploads
	tokens   tokens
	provider *provider.Provider
	// handovers limits the handshakes whose secrets are stored.
	handovers *rate.Limiter
	// signer is the sender of every verified event.
	signer idempotency.Digest

	missingKeyWarning, ungroupedWarning, signatureWarning rate.Sometimes
}

// NewHandler returns a handler with the default settings.
func NewHandler(r *route.Route, log *zap.Logger, m *metrics.Set, notices *notice.Board) *Handler {
	log = log.With(zap.String("route", r.Name))
	return &Handler{
		Outlet:    Outlet{Route: r},
		Responder: Responder{AckStatus: http.StatusAccepted, route: r.Name, log: log, metrics: m, refusalWarning: rate.Sometimes{Interval: 10 * time.Second}},
		Keys: idempotency.Reader{
			Keys:  [][]idempotency.Part{mustParse("json:webhookId"), mustParse("header:Idempotency-Key")},
			Scope: mustParse("header:Authorization"),
			Query: idempotency.QueryWithBody,
		},
		Methods: []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		Log:     log,
		Metrics: m,
		Notices: notices,

		uploads:           newUploads(),
		missingKeyWarning: rate.Sometimes{Interval: time.Minute},
		ungroupedWarning:  rate.Sometimes{Interval: time.Minute},
		signatureWarning:  rate.Sometimes{Interval: time.Minute},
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

// Serve answers a request. If it returns false it has sent nothing, and the
// request should go straight to the upstream.
func (h *Handler) Serve(receiver *delivery.Receiver, w http.ResponseWriter, r *http.Request, origin Origin) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "Hookguard-") {
			delete(r.Header, name)
		}
	}
	answered, err := h.serve(receiver, w, r, origin)
	if err != nil {
		receiver.Traffic.CountRefusal(h.Route.Name, h.refusalOf(r, origin, h.turnAway(w, r, err), err))
	}
	return answered || err != nil
}

func (h *Handler) serve(receiver *delivery.Receiver, w http.ResponseWriter, r *http.Request, origin Origin) (bool, error) {
	if !h.allows(origin.Client) {
		return false, &Error{http.StatusForbidden, "this address may not send to this route"}
	}
	if h.provider != nil {
		if handshake, err := h.provider.OpenHandshake(message(r, origin, nil)); handshake != nil || err != nil {
			// Nothing of it is verified, so no body goes on to the upstream.
			r.Body, r.ContentLength = http.NoBody, 0
			return err == nil && h.greet(w, handshake), err
		}
	}
	if h.preflight(w, r) {
		return true, nil
	}
	if !slices.Contains(h.Methods, r.Method) {
		if !h.signs() {
			return false, nil
		}
		w.Header().Set("Allow", strings.Join(h.Methods, ", "))
		return false, &Error{http.StatusMethodNotAllowed, "this route takes only signed events, by " + strings.Join(h.Methods, " or ")}
	}
	body, release, err := h.uploads.read(w, r, h.Route.MaxBody)
	defer func() { release() }()
	if err != nil {
		return false, err
	}
	dropConnectionHeaders(r.Header)
	if h.provider != nil {
		if handshake, err := h.verify(receiver, message(r, origin, body)); handshake != nil || err != nil {
			r.Body = io.NopCloser(bytes.NewReader(body))
			if err == nil {
				err = h.keepSecret(receiver, handshake, origin)
			}
			return err == nil && h.greet(w, handshake), err
		}
	}
	held := newBody(r, body, h.Route.MaxBody) // the only reference from here on, so that accept can let go of it
	answer, err := h.accept(receiver, request{Request: r, origin: origin, body: held}, release)
	if errors.Is(err, errChat) {
		h.mark(w, resultPassed)
		context.AfterFunc(r.Context(), release)
		r.Body, release = io.NopCloser(&passedBody{held.raw, release}), func() {}
		return false, nil
	}
	if err == nil {
		release() // the sender may be slow to read
		h.answer(w, r, answer)
	}
	return true, err
}

func (h *Handler) allows(client string) bool {
	if len(h.Allow) == 0 {
		return true
	}
	address, err := netip.ParseAddr(client)
	return err == nil && slices.ContainsFunc(h.Allow, func(p netip.Prefix) bool { return p.Contains(address.Unmap().WithZone("")) })
}

// keyRequest returns the request that keys are read from.
func (h *Handler) keyRequest(r *http.Request) *http.Request {
	if h.provider != nil {
		r = r.WithContext(r.Context())
		r.Header = h.provider.KeyHeader(r.Header)
	}
	return r
}

func (h *Handler) identify(keys idempotency.Reader, r *http.Request, body []byte) (idempotency.Identity, error) {
	identity, err := keys.Identify(r, body)
	switch {
	case errors.Is(err, idempotency.ErrTooLarge):
		return identity, &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("%v: the limit is %d bytes", err, keys.MaxBody)}
	case err != nil:
		return identity, &Error{http.StatusBadRequest, err.Error()}
	case identity.Key != "", len(keys.Keys) == 0 && !h.RejectMissingKey: // some senders' events can't have one
		return identity, nil
	}
	h.Metrics.MissingKeys.WithLabelValues(h.Route.Name).Inc()
	if h.RejectMissingKey {
		return identity, &Error{http.StatusBadRequest, "the request has no key: expected " + expectedKeys(keys)}
	}
	h.missingKeyWarning.Do(func() {
		h.Log.Warn("a request has no key, so its copies can't be recognised", zap.String("expected", expectedKeys(keys)))
	})
	return identity, nil
}

func expectedKeys(keys idempotency.Reader) string {
	var lines []string
	for _, parts := range keys.Keys {
		parts = slices.DeleteFunc(slices.Clone(parts), func(p idempotency.Part) bool { return strings.HasPrefix(p.String(), "header:"+delivery.HeaderPart) })
		lines = append(lines, strings.Trim(fmt.Sprint(parts), "[]"))
	}
	expected := strings.Join(lines, ", or ")
	if strings.Contains(expected, "json:") {
		expected += " (a JSON key is a string or number, in a body that is valid JSON)"
	}
	return expected
}
