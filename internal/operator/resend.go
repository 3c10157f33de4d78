package operator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/worker"
)

// Resent is the answer that a stored request got elsewhere.
type Resent struct {
	ID event.ID `json:"id"`
	// Status is 0 if no answer came, and then Error says why.
	Status     int    `json:"status"`
	Error      string `json:"error,omitzero"`
	DurationMS int64  `json:"duration_ms"`
	// Reply is the start of the answer's body.
	Reply string `json:"reply"`
}

const (
	// headerResendOf takes the place of Hookguard-Event-Id, which would make the run pass for the event's own.
	headerResendOf = "Hookguard-Resend-Of"
	maxReplyRead   = 1 << 20
	maxReplyShown  = 2 << 10
)

// elsewhere has no proxy and follows no redirect, since a request carries its sender's credentials.
var elsewhere = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

// Resend sends an event's request to a URL, once, and changes nothing. The request keeps its path and its query, unless the URL has its own.
func (o *Operator) Resend(ctx context.Context, ev *event.Event, to string) (Resent, error) {
	if err := o.Grant.Permit(access.Everything); err != nil {
		return Resent{}, err
	}
	target, err := url.Parse(to)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || target.User != nil {
		return Resent{}, problem.BadRequest("to: write a URL such as http://localhost:5678/webhook-test/orders, with no user or password")
	}
	r, prepared := o.Routes.OrDefault(ev.ID.Route()), ev.Request
	if prepared.Header = prepared.Header.Clone(); r.Prepare != nil {
		r.Prepare(ev, &prepared)
	}
	stored, err := url.ParseRequestURI(prepared.URI)
	if ev.BodyGone() || ev.Damage.Unsendable() || err != nil {
		return Resent{}, RefusedError("the event's request is gone or damaged, so it can't be sent")
	}
	if target.Path == "" || target.Path == "/" {
		target.Path, target.RawPath = stored.Path, stored.RawPath
	}
	target.RawQuery = cmp.Or(target.RawQuery, stored.RawQuery)

	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, ev.Request.Method, target.String(), bytes.NewReader(ev.Body))
	if err != nil {
		return Resent{}, RefusedError("the event's request is malformed, so it can't be sent")
	}
	request.Header = prepared.Header
	request.Header.Set(headerResendOf, string(ev.ID))
	o.Client.Log.Info("resending a stored request", worker.About(ev, zap.String("to", target.Host))...)
	began := time.Now()
	response, err := elsewhere.RoundTrip(request)
	result := Resent{ID: ev.ID, DurationMS: time.Since(began).Milliseconds()}
	if err == nil {
		var body []byte
		body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyRead))
		err = errors.Join(err, response.Body.Close())
		result.Status, result.Reply = response.StatusCode, readable.Show(response.Header, body, maxReplyShown).Text
	}
	if err != nil {
		result.Error = redact.Text(err.Error(), r.PrivateValues(ev))
	}
	return result, nil
}
