// Package admin is the HTTP API for routes and events, and the work behind it, which the console shares.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/store"
)

const (
	requestTimeout = 2 * time.Minute
	maxRequestBody = 64 << 10
)

type api struct{ desk *engine.Desk }

// New returns the API, with its paths at the root.
func New(e *engine.Desk) http.Handler {
	a, files := api{desk: e}, archiveAPI{desk: e}
	mux := Probes(e.Config)
	mux.Handle("GET /routes", endpoint(e.Log, a.routes))
	mux.Handle("GET /events", endpoint(e.Log, a.events))
	mux.Handle("GET /events/{id}", endpoint(e.Log, a.show))
	mux.Handle("GET /events/{id}/body", download(e.Log, a.body))
	mux.Handle("GET /errors", endpoint(e.Log, a.errorGroups))
	mux.Handle("GET /routes/{name}/secrets", endpoint(e.Log, a.secrets))
	mux.Handle("POST /routes/{name}/pause", endpoint(e.Log, a.pauseOne(true)))
	mux.Handle("POST /routes/{name}/resume", endpoint(e.Log, a.pauseOne(false)))
	mux.Handle("POST /routes/pause", endpoint(e.Log, a.pauseSeveral(true)))
	mux.Handle("POST /routes/resume", endpoint(e.Log, a.pauseSeveral(false)))
	mux.Handle("GET /report", endpoint(e.Log, a.report))
	mux.Handle("GET /history", endpoint(e.Log, a.historyGaps))
	for _, action := range event.Actions {
		mux.Handle("POST /events/{id}/"+string(action), a.decide(action))
		mux.Handle("POST /events/"+string(action), endpoint(e.Log, a.decideAll(action)))
	}
	mux.Handle("POST /events/{id}/resend", endpoint(e.Log, a.resend))
	mux.Handle("GET /decisions", endpoint(e.Log, a.decisions))
	mux.Handle("GET /triage/accuracy", endpoint(e.Log, fromReviews(e, ScoreReviews)))
	mux.Handle("GET /triage/cases", endpoint(e.Log, fromReviews(e, Cases)))
	mux.Handle("POST /doctor", endpoint(e.Log, a.doctor))
	mux.Handle("GET /backup", download(e.Log, files.backup))
	mux.Handle("POST /restore", unhurried(e.Log, files.restore))
	mux.Handle("POST /compact", unhurried(e.Log, files.compact))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusNotFound, "no such method and path: see GET routes, GET events, and POST events/{id}/replay")
	})
	return mux
}

func endpoint[T any](log *zap.Logger, serve func(*http.Request) (T, error)) http.HandlerFunc {
	return unhurried(log, func(w http.ResponseWriter, r *http.Request) (T, error) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBody)
		return serve(r.WithContext(ctx))
	})
}

// unhurried is endpoint with no limit to its time or its request.
func unhurried[T any](log *zap.Logger, serve func(http.ResponseWriter, *http.Request) (T, error)) http.HandlerFunc {
	return download(log, func(w http.ResponseWriter, r *http.Request) error {
		result, err := serve(w, r)
		if err == nil {
			problem.WriteJSON(w, http.StatusOK, result)
		}
		return err
	})
}

// download is for an endpoint that writes its own answer, unless it returns an error.
func download(log *zap.Logger, serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			status, says := Explain(log, err)
			problem.Write(w, status, says)
		}
	}
}

// storeDown is what people are told in place of a store's own error.
const storeDown = "The store is not answering, or is failing. Try again in a moment; an action that was under way may have taken effect. For the cause, run: caddy hookguard doctor"

// Explain returns the HTTP status and the words for an error of this package or of an engine's action. A store's own error goes to the log.
func Explain(log *zap.Logger, err error) (status int, says string) {
	switch {
	case errors.As(err, new(problem.BadRequestError)):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, access.ErrDenied):
		return http.StatusForbidden, err.Error()
	case errors.Is(err, store.ErrNotFound), errors.Is(err, operator.ErrNoRoute):
		return http.StatusNotFound, err.Error()
	case errors.As(err, new(operator.RefusedError)), errors.Is(err, store.ErrKeyTaken), errors.Is(err, store.ErrTooManyPaths):
		return http.StatusConflict, err.Error()
	case errors.As(err, new(*store.DamageError)), errors.As(err, new(store.NewerFormatError)), errors.As(err, new(store.CompactError)), errors.As(err, new(archiveError)):
		return http.StatusServiceUnavailable, err.Error()
	case !errors.Is(err, context.Canceled):
		log.Warn("the store has failed a person's request", zap.Error(err))
	}
	return http.StatusServiceUnavailable, storeDown
}

// decode reads an optional JSON body.
func decode[T any](r *http.Request) (T, error) {
	var body T
	err := decodeInto(r.Body, &body)
	return body, err
}

func decodeInto[T any](r io.Reader, body *T) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil && !errors.Is(err, io.EOF) {
		return problem.BadRequest("the request's body: %v", err)
	}
	return nil
}

// queryOf refuses a query that can't be read whole, since a filter that is dropped selects more.
func queryOf(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, problem.BadRequest("the query is malformed: %v", err)
	}
	return query, nil
}

func parseQuery[T any](r *http.Request, parse func(url.Values) (T, error)) (parsed T, _ error) {
	query, err := queryOf(r)
	if err != nil {
		return parsed, err
	}
	return parse(query)
}

func nullable(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
