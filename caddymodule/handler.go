package caddymodule

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/intake"
	"github.com/hookguard/hookguard/internal/route"
)

func init() { caddy.RegisterModule(new(Handler)) }

// Handler guards one route: it stores each request, drops its copies, and
// delivers it with retries.
type Handler struct {
	// Ties stored events to this configuration across restarts. Required.
	Name string `json:"name"`
	// The upstreams of a plain reverse proxy. Set this or deliver.
	To []string `json:"to,omitempty"`
	// The handlers that deliver an event.
	Deliver *caddyhttp.Subroute `json:"deliver,omitempty"`
	// The handlers that get each dead letter as a POST, at least once.
	OnFailure *caddyhttp.Subroute `json:"on_failure,omitempty"`

	// A preset for the sender. The options below override it.
	Provider *Provider `json:"provider,omitempty"`
	// The client addresses and CIDR ranges that may send. Default: all.
	Allow []string `json:"allow,omitempty"`

	// Lists of parts, tried in order. Default: [["json:webhookId"], ["header:Idempotency-Key"]].
	Key [][]string `json:"key,omitempty"`
	// "pass" (the default) or "reject".
	MissingKey string `json:"missing_key,omitempty"`
	// Parts that confine a key, or ["none"]. Default: ["header:Authorization"].
	Scope []string `json:"scope,omitempty"`
	// Parts that a sender changes from one try to the next, and that are left out when requests are compared. Default: none.
	Volatile []string `json:"volatile,omitempty"`
	// How long a key is remembered after its event is finished. Default: 72h.
	Window caddy.Duration `json:"window,omitempty"`
	// For a known key with another body: "review" (the default), "duplicate" or "reject".
	OnConflict string `json:"on_conflict,omitempty"`

	// How long a sender waits for the upstream's answer. Default: 8s.
	Wait *caddy.Duration `json:"wait,omitempty"`
	// The status of hookguard's own acknowledgement. Default: 202.
	AckStatus int `json:"ack_status,omitempty"`
	// What every accepted request is answered with, in place of the upstream's answer too. Default: none.
	AckBody *string `json:"ack_body,omitempty"`
	// Its media type. Default: "text/plain; charset=utf-8".
	AckType string `json:"ack_type,omitempty"`
	// The origins of the pages that may read hookguard's own answers, or ["*"] or ["off"]. Default: all, and the upstream answers preflights while it is up.
	CORS []string `json:"cors,omitempty"`
	// "pass" (the default) sends the messages of n8n's chat straight to the upstream, and "guard" takes them for events.
	Chat string `json:"chat,omitempty"`
	// The limit for one attempt. Default: 60s.
	Timeout caddy.Duration `json:"timeout,omitempty"`
	// How long after that an answer is still listened to, and nothing is sent again. Default: ten times the timeout.
	Overtime *caddy.Duration `json:"overtime,omitempty"`
	// The methods that are guarded. Default: POST, PUT, PATCH and DELETE.
	Methods []string `json:"methods,omitempty"`

	// The largest body in bytes, also once decompressed. Default: 16 MiB.
	MaxBody int64 `json:"max_body,omitempty"`
	// The largest reply, in bytes, that is stored for copies. Default: 64 KiB.
	MaxReply *int64 `json:"max_reply,omitempty"`
	// How many bytes the stored replies over 1 KiB may take. Past it the oldest go, and their keys stay.
	// Default: 16 MiB, or 16 times max_reply if that is more.
	ReplyBytes int64 `json:"reply_bytes,omitempty"`
	// How many events may be undelivered. Default: 100000.
	MaxPending int64 `json:"max_pending,omitempty"`
	// How many bytes undelivered events and dead letters may take. Default: 1 GiB.
	MaxPendingBytes int64 `json:"max_pending_bytes,omitempty"`
	// How many attempts may be in flight, over all instances. Default: 32.
	Concurrency int `json:"concurrency,omitempty"`
	// How many attempts may start in a period, evenly spaced, over all instances. Default: no limit.
	Rate *Rate `json:"rate,omitempty"`

	Retry       *Retry       `json:"retry,omitempty"`
	Breaker     *Breaker     `json:"breaker,omitempty"`
	Success     *Success     `json:"success,omitempty"`
	DeadLetters *DeadLetters `json:"dead_letters,omitempty"`
	// How many finished events are kept whole. Default: 1000.
	History *int64 `json:"history,omitempty"`
	// How many bytes those may take. Default: 64 MiB.
	HistoryBytes int64 `json:"history_bytes,omitempty"`
	// How long a finished event keeps its body, headers and stored reply. Default: no limit.
	HistoryAge caddy.Duration `json:"history_age,omitempty"`
	// The silences that people are alerted to. Default: none.
	Expect []Expect `json:"expect,omitempty"`
	// Headers and query parameters whose values people may see, as "header:<name>" or "query:<name>", beyond those known to be harmless.
	Reveal []string `json:"reveal,omitempty"`
	// Holds events until a person approves or discards them. Default: none.
	RequireApproval *Approval `json:"require_approval,omitempty"`
	// A whole second run does no harm: triage may grant extra retries, and a crashed run is resent.
	RetrySafe bool `json:"retry_safe,omitempty"`
	// "off" if this route's upstream is not the configured n8n. Default: "on".
	Resume string `json:"resume,omitempty"`
	// "off" takes a 2xx for the end of the run. Default: "on" for a route that resumes.
	Follow string `json:"follow,omitempty"`
	// How long a followed run may be under way before people are told. Default: 1h.
	StuckAfter caddy.Duration `json:"stuck_after,omitempty"`
	// How many events may be in flight or running, over all instances, less those whose executions wait. Default: no limit.
	MaxRunning int `json:"max_running,omitempty"`
	// What to do while the store is down: "refuse" (the default) or "spool".
	OnStoreError string `json:"on_store_error,omitempty"`

	// Runs events with equal values one at a time. Default: there is no order.
	OrderBy *OrderBy `json:"order_by,omitempty"`
	// Makes one delivery of a burst. Default: each event goes alone.
	Gather *Gather `json:"gather,omitempty"`
	// The JSON paths of nested arrays whose elements each become an event, or ["on"] for the provider's. Default: none.
	Split []string `json:"split,omitempty"`
	// Request matchers for the events that are acknowledged and dropped. Default: none.
	Ignore caddyhttp.RawMatcherSets `json:"ignore,omitempty" caddy:"namespace=http.matchers"`
	// Other receivers, each of which gets a copy.
	Also []*Branch `json:"also,omitempty"`

	app      *App
	front    *intake.Handler
	upstream *nested
}

// CaddyModule implements caddy.Module.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.hookguard", New: func() caddy.Module { return new(Handler) }}
}

// Provision implements caddy.Provisioner.
func (h *Handler) Provision(ctx caddy.Context) error {
	if err := h.provision(ctx); err != nil {
		return fmt.Errorf("route %q: %w", h.Name, err)
	}
	return nil
}

// groupName matches the names that the Caddyfile adapter numbers through a whole file.
var groupName = regexp.MustCompile(`"group":"group\d+"`)

func (h *Handler) provision(ctx caddy.Context) error {
	if err := errors.Join(h.check(), h.checkComplete()); err != nil {
		return err
	}
	// Before the nested handlers load, which empties their JSON.
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if h.app, err = appOf(ctx); err != nil {
		return err
	}
	h.front = intake.NewHandler(route.New(h.Name), h.app.config.Log, counters, h.app.config.Notices)
	if err := h.configure(h.front); err != nil {
		return err
	}
	h.front.Route.Identity = intake.Identity(h.front, h.Split)
	if len(h.Ignore) > 0 {
		if h.front.Ignore, err = loadMatcher(ctx, "ignore", h.Ignore, false); err != nil {
			return fmt.Errorf("ignore: %w", err)
		}
	}
	if err := h.provisionOutlet(ctx, &h.front.Outlet); err != nil {
		return err
	}
	options := groupName.ReplaceAllString(string(encoded), "")
	for _, b := range h.Also {
		outlet, err := b.provisionBranch(ctx, h, options)
		if err != nil {
			return fmt.Errorf("also %s: %w", b.Name, err)
		}
		h.front.Branches = append(h.front.Branches, outlet)
	}
	return h.app.addRoute(h.front.Route, options)
}

// provisionOutlet sets up the deliveries of a route or a branch.
func (h *Handler) provisionOutlet(ctx caddy.Context, o *intake.Outlet) (err error) {
	if h.app.N8n == nil && (h.Follow == "on" || h.StuckAfter != 0) {
		return errors.New("follow on and stuck_after need the n8n option in the global hookguard block")
	}
	r := o.Route
	h.configureDelivery(r)
	if err := configureGroups(h, o); err != nil {
		return err
	}
	if approval := h.RequireApproval; approval != nil && !approval.Off {
		// In doubt, a person looks.
		if o.Hold, err = loadMatcher(ctx, "require_approval", approval.MatcherSetsRaw, true); err != nil {
			return fmt.Errorf("require_approval: %w", err)
		}
	}

	deliver := h.Deliver
	if deliver == nil {
		if deliver, err = proxyTo(h.To); err != nil {
			return err
		}
	}
	if h.upstream, err = h.app.newNested(ctx, deliver); err != nil {
		return fmt.Errorf("deliver: %w", err)
	}
	if h.Deliver == nil {
		h.upstream.streamline(ctx, r.Limits.Concurrency)
	}
	r.Upstream = h.upstream
	if h.OnFailure != nil {
		if r.OnFailure, err = h.app.newNested(ctx, h.OnFailure); err != nil {
			return fmt.Errorf("on_failure: %w", err)
		}
	}
	return nil
}

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	client, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	original, _ := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	origin := intake.Origin{Client: client, URI: original.URL.RequestURI()}
	answered := true
	if err := h.app.withEngine(func(e *engine.Engine) { answered = h.front.Serve(e.Receiver, w, r, origin) }); err != nil {
		h.front.Refuse(w, r, err)
	}
	if answered {
		return nil
	}
	return h.upstream.routes.ServeHTTP(w, r, next)
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
