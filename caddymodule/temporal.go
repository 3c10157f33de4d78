package caddymodule

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.temporal.io/api/common/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/temporal"
	"github.com/hookguard/hookguard/internal/tlsfiles"
)

func init() {
	caddy.RegisterModule(new(Temporal))
	registerDirective("hookguard_temporal", parseTemporal)
}

// Temporal delivers an event by starting a Temporal workflow. It belongs inside deliver.
type Temporal struct {
	// The host and port of Temporal's frontend. Required.
	Address string `json:"address"`
	// Default: "default".
	Namespace string `json:"namespace,omitempty"`
	// The queue that the workers poll. Required.
	TaskQueue string `json:"task_queue"`
	// The workflow type. Required.
	Workflow string `json:"workflow"`
	// How Temporal retries a workflow that fails. Default: it doesn't.
	Retry *TemporalRetry `json:"retry,omitempty"`
	// Turns TLS on.
	TLS *TemporalTLS `json:"tls,omitempty"`
	// Sent as a bearer token. Turns TLS on.
	APIKey string `json:"api_key,omitempty"`

	starter      temporal.Starter
	secretFields []string
}

// TemporalRetry is a workflow's retry policy.
type TemporalRetry struct {
	// Runs in all. Default: no limit.
	Attempts int `json:"attempts,omitempty"`
	// The first wait, which doubles. Default: 1s.
	Base caddy.Duration `json:"base,omitempty"`
	// The longest wait. Default: 100 times base.
	Cap caddy.Duration `json:"cap,omitempty"`
	// The error types that end the workflow at once.
	NonRetryable []string `json:"non_retryable,omitempty"`
}

// TemporalTLS names PEM files, which are read when the configuration loads.
type TemporalTLS struct {
	// The authorities to trust. Default: the system's.
	CA string `json:"ca,omitempty"`
	// The client's certificate, for mTLS.
	Cert string `json:"cert,omitempty"`
	// The certificate's private key.
	Key string `json:"key,omitempty"`
	// The name in the server's certificate. Default: the address's host.
	ServerName string `json:"server_name,omitempty"`
}

// CaddyModule implements caddy.Module.
func (*Temporal) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.hookguard_temporal", New: func() caddy.Module { return new(Temporal) }}
}

func parseTemporal(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	h := new(Temporal)
	p := parser{Dispenser: helper.Dispenser, check: func() error { return nil }}
	p.Next()
	if err := value(p, &h.Address, "an address, such as localhost:7233", asText)(); err != nil {
		return nil, err
	}
	err := p.block(map[string]option{
		"namespace":  p.text(&h.Namespace),
		"task_queue": p.text(&h.TaskQueue),
		"workflow":   p.text(&h.Workflow),
		"api_key":    p.text(&h.APIKey),
		"retry": section(p, &h.Retry, func(r *TemporalRetry) map[string]option {
			return map[string]option{
				"attempts": count(p, &r.Attempts), "base": p.duration(&r.Base), "cap": p.duration(&r.Cap),
				"non_retryable": p.texts(&r.NonRetryable),
			}
		}),
		"tls": section(p, &h.TLS, func(t *TemporalTLS) map[string]option {
			return map[string]option{"ca": p.text(&t.CA), "cert": p.text(&t.Cert), "key": p.text(&t.Key), "server_name": p.text(&t.ServerName)}
		}),
	})
	if err != nil {
		return nil, err
	}
	if err := h.check(); err != nil {
		return nil, p.WrapErr(err)
	}
	return h, nil
}

func (h *Temporal) check() error {
	switch {
	case h.TaskQueue == "":
		return errors.New("task_queue is required: name the queue that your workers poll")
	case h.Workflow == "":
		return errors.New("workflow is required: name the workflow type to start")
	case h.TLS != nil && (h.TLS.Cert == "") != (h.TLS.Key == ""):
		return errors.New("tls: cert and key go together")
	case h.Retry == nil:
		return nil
	case h.Retry.Attempts < 0 || h.Retry.Attempts > math.MaxInt32:
		return fmt.Errorf("retry: attempts must be from 1 to %d", math.MaxInt32)
	case h.Retry.Cap > 0 && h.Retry.Cap < h.Retry.base():
		return errors.New("retry: cap is below base")
	}
	return errors.Join(checkDuration("base", h.Retry.Base), checkDuration("cap", h.Retry.Cap))
}

// Provision implements caddy.Provisioner. It uses no network.
func (h *Temporal) Provision(ctx caddy.Context) error {
	r := deliveringRoute(ctx)
	if r == nil {
		return errors.New("hookguard_temporal works only inside a hookguard route's deliver block, where a sender can't choose the event's id")
	}
	h.secretFields = r.SecretFields
	s := &h.starter
	s.Log, s.Retry = ctx.Slogger(), h.Retry.policy()
	err := errors.Join(h.check(),
		resolveGiven(&s.Address, "address", h.Address),
		resolveGiven(&s.Namespace, "namespace", cmp.Or(h.Namespace, "default")),
		resolveGiven(&s.TaskQueue, "task_queue", h.TaskQueue),
		resolveGiven(&s.Workflow, "workflow", h.Workflow),
		resolveGiven(&s.APIKey, "api_key", h.APIKey))
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(s.Address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(host, "/@") {
		return placed(h.Address, errors.New("the address must be a host and a port, such as localhost:7233"))
	}
	if strings.ContainsFunc(s.APIKey, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return placed(h.APIKey, errors.New("api_key must be printable ASCII, with no white space"))
	}
	if h.TLS != nil {
		if s.TLS, err = h.TLS.load(); err != nil {
			return fmt.Errorf("tls: %w", err)
		}
	}
	return nil
}

// deliveringRoute returns the route whose deliver block is being provisioned, if any.
func deliveringRoute(ctx caddy.Context) *route.Route {
	for _, module := range slices.Backward(ctx.Modules()) {
		if h, ok := module.(*Handler); ok {
			if h.upstream != nil { // deliver is done, so this is on_failure
				return nil
			}
			return h.front.Route
		}
	}
	return nil
}

func (r *TemporalRetry) base() caddy.Duration { return cmp.Or(r.Base, caddy.Duration(time.Second)) }

func (r *TemporalRetry) policy() *common.RetryPolicy {
	if r == nil {
		return nil
	}
	return &common.RetryPolicy{
		MaximumAttempts:        int32(r.Attempts),
		InitialInterval:        durationpb.New(time.Duration(r.base())),
		MaximumInterval:        durationpb.New(time.Duration(r.Cap)),
		NonRetryableErrorTypes: r.NonRetryable,
	}
}

func (t *TemporalTLS) load() (*tls.Config, error) {
	var (
		files      tlsfiles.Files
		serverName string
	)
	err := errors.Join(resolveGiven(&files.CA, "ca", t.CA), resolveGiven(&files.Cert, "cert", t.Cert), resolveGiven(&files.Key, "key", t.Key),
		resolveGiven(&serverName, "server_name", t.ServerName))
	if err != nil {
		return nil, err
	}
	config, err := files.Load("")
	if err == nil {
		config.ServerName = serverName
	}
	return config, err
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Temporal) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	id := r.Header.Get(delivery.HeaderEventID)
	if id == "" {
		// The route let it through unstored, and dropped the sender's own Hookguard-* headers.
		return caddyhttp.Error(http.StatusMethodNotAllowed, errors.New("only a stored event starts a workflow: see the route's methods"))
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	run, err := h.starter.Start(r.Context(), temporal.NewInput(id, r, body, h.secretFields))
	if err == nil {
		w.Header().Set("X-Request-Id", run.RunID)
		problem.WriteJSON(w, http.StatusOK, run)
		return nil
	}
	status := temporal.Status(err)
	switch status {
	case http.StatusServiceUnavailable:
		// An error, where an answer would spend an attempt.
		return caddyhttp.Error(status, fmt.Errorf("temporal: %w", err))
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	problem.Write(w, status, "temporal: "+err.Error())
	return nil
}

// Cleanup implements caddy.CleanerUpper.
func (h *Temporal) Cleanup() error {
	h.starter.Retire()
	return nil
}

var (
	_ caddy.Provisioner           = (*Temporal)(nil)
	_ caddy.CleanerUpper          = (*Temporal)(nil)
	_ caddyhttp.MiddlewareHandler = (*Temporal)(nil)
)
