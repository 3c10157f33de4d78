// Package intake turns a sender's request into an event, and the result into an answer.
package intake

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
)

// Gate is the front of one route.
type Gate struct {
	Route            *delivery.Route
	Keys             idempotency.Reader
	RejectMissingKey bool
	Methods          []string
	AckStatus        int
	Log              *zap.Logger
	Metrics          *metrics.Set

	missingKeyWarning, refusalWarning rate.Sometimes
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

		missingKeyWarning: rate.Sometimes{Interval: time.Minute},
		refusalWarning:    rate.Sometimes{Interval: 10 * time.Second},
	}
}

func mustParse(text string) []idempotency.Part {
	parts, err := idempotency.ParseParts(text)
	if err != nil {
		panic(err)
	}
	return parts
}

// Serve answers a request from the given client address. If it returns false it
// has written nothing, and the request should go straight to the upstream.
func (g *Gate) Serve(e *delivery.Engine, w http.ResponseWriter, r *http.Request, client string) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "Hookguard-") {
			delete(r.Header, name)
		}
	}
	if !slices.Contains(g.Methods, r.Method) {
		return false
	}
	arrival, err := g.read(w, r, client)
	if err != nil {
		g.fail(w, err)
		return true
	}
	answer, err := e.Accept(r.Context(), g.Route, arrival)
	if err != nil {
		g.fail(w, err)
		return true
	}
	g.answer(w, answer)
	return true
}

func (g *Gate) read(w http.ResponseWriter, r *http.Request, client string) (delivery.Arrival, error) {
	body, err := ReadBody(w, r, g.Route.MaxBody)
	if err != nil {
		return delivery.Arrival{}, err
	}
	identity, err := g.identify(r, body)
	if err != nil {
		return delivery.Arrival{}, err
	}
	a := delivery.Arrival{
		Identity: identity, Path: idempotency.Sum(idempotency.NormalizePath(r.URL.Path)), Request: snapshot(r), Body: body,
	}
	// Copies under one scope have shown the same credentials. Without any, only the address tells senders apart.
	if !identity.Scoped {
		a.Sender = idempotency.Sum(client)
	}
	return a, nil
}

func (g *Gate) identify(r *http.Request, body []byte) (idempotency.Identity, error) {
	keys := g.Keys
	keys.MaxBody = g.Route.MaxBody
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
		return identity, &Error{http.StatusBadRequest, "the request has no key: expected " + g.expectedKeys() +
			" (a JSON body must be valid, and a field must come once, as a string or number)"}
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
	return strings.Join(lines, ", or ")
}

// maxPrealloc is how much memory a Content-Length gets on its word alone.
const maxPrealloc = 1 << 20

// ReadBody reads a whole body of at most limit bytes, or returns an *Error.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	var (
		body bytes.Buffer
		err  error = &http.MaxBytesError{Limit: limit}
	)
	if r.ContentLength <= limit {
		body.Grow(int(min(max(r.ContentLength, 0), maxPrealloc)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", tooLarge.Limit)}
	}
	if err != nil {
		return nil, &Error{http.StatusBadRequest, "the upload broke off before the body was complete"}
	}
	return body.Bytes(), nil
}

func snapshot(r *http.Request) event.Request {
	header := r.Header.Clone()
	// These speak of the sender's connection. Left in, Connection could also strip hookguard's own headers.
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Upgrade", "Expect"} {
		delete(header, name)
	}
	return event.Request{
		Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Proto: r.Proto,
		RemoteAddr: r.RemoteAddr, TLS: r.TLS != nil, Header: header,
	}
}
