package delivery

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/retrypolicy"
)

// The headers that an upstream gets with each attempt.
const (
	HeaderEventID = "Hookguard-Event-Id"
	HeaderAttempt = "Hookguard-Attempt"
)

const (
	// maxRelayed is the largest reply that a waiting sender gets in place of an acknowledgement.
	maxRelayed = 16 << 20
	// maxInspected is how much of a reply is read to classify it.
	maxInspected = 1 << 20
	// maxStoredHeader is the most bytes of a reply's headers that are stored with it.
	maxStoredHeader = 16 << 10
)

// result is how one attempt ended.
type result struct {
	retrypolicy.Outcome
	via    event.Via
	signal retrypolicy.Signal
	// startOver, which comes alone, writes off the event's run and has it sent again.
	startOver bool
	// reply is nil unless the whole reply is at hand.
	reply     *event.Reply
	requestID string
	// problem is redacted.
	problem string
}

// send gives the upstream the event as it came.
func (e *Engine) send(r *Route, ev *event.Event, senderWaits bool) result {
	request := ev.Request
	request.Header = request.Header.Clone()
	request.Header.Set(HeaderEventID, string(ev.ID))
	request.Header.Set(HeaderAttempt, strconv.Itoa(ev.Progress.Runs+1))
	if r.Prepare != nil {
		r.Prepare(ev, request.Header)
	}
	keep := max(r.MaxReply, maxInspected)
	if senderWaits {
		keep = max(keep, maxRelayed)
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), r.Timeout, errTimeout(r.Timeout))
	defer cancel()
	x := r.Upstream.Send(ctx, request, ev.Body, keep)
	if x.Reply == nil {
		return r.noReply(ev, x)
	}

	reply := x.Reply
	body, err := idempotency.Decompress(reply.Header.Get("Content-Encoding"), reply.Body, maxRelayed)
	if err != nil {
		body = nil
	}
	body = body[:min(len(body), maxInspected)]
	res := result{
		Outcome:   r.Classifier.Classify(retrypolicy.Response{Status: reply.Status, Header: reply.Header, Body: body}, time.Now()),
		requestID: requestID(reply.Header),
	}
	if !x.Partial {
		res.reply = reply
	}
	switch {
	case res.Class != retrypolicy.Delivered:
		res.problem = redact.Text(errorText(reply.Status, body), r.privateValues(ev)...)
	case reply.Status == http.StatusInternalServerError && !r.Classifier.SuccessStatus.Has(reply.Status):
		// n8n's error for a run that ended well, with no item to answer with.
		ack, _ := json.Marshal(Acknowledgement{ID: ev.ID, Status: Delivered})
		res.reply = &event.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: ack}
	}
	return res
}

type errTimeout time.Duration

func (e errTimeout) Error() string {
	return fmt.Sprintf("no answer within the timeout of %s", time.Duration(e))
}

func (r *Route) noReply(ev *event.Event, x Exchange) result {
	res := result{Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed}, problem: redact.Text(x.Err.Error())}
	if x.Unsent {
		res.Class = retrypolicy.Unavailable
	} else {
		// The error for a malformed answer quotes it.
		res.problem = redact.Text(res.problem, r.privateValues(ev)...)
	}
	return res
}

func requestID(h http.Header) string {
	id := cmp.Or(h.Get("X-Request-Id"), h.Get("Request-Id"), h.Get("X-Correlation-Id"), h.Get("X-Amzn-Requestid"))
	return redact.Cut(redact.Line(id), 128)
}

// errorText picks the message out of an error's body, which leaves n8n's stack traces behind.
func errorText(status int, body []byte) string {
	for _, path := range []string{"message", "error.message", "error", "detail"} {
		if message := gjson.GetBytes(body, path); message.Type == gjson.String && message.Str != "" {
			return message.Str
		}
	}
	return cmp.Or(string(body), http.StatusText(status))
}

// privateValues lists what an upstream's error must not be quoted with.
func (r *Route) privateValues(ev *event.Event) []string {
	body, _ := idempotency.Decompress(ev.Request.Header.Get("Content-Encoding"), ev.Body, r.MaxBody)
	return append(redact.Credentials(ev.Request.Header, ev.Request.URI, ev.SecretFields), string(body))
}

func headerSize(h http.Header) (size int) {
	for name, values := range h {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

// storable returns what of a reply is kept for copies, or nil if it is too large.
func (r *Route) storable(reply *event.Reply) *event.Reply {
	if reply == nil || int64(len(reply.Body)) > r.MaxReply || headerSize(reply.Header) > maxStoredHeader {
		return nil
	}
	header := make(http.Header, len(reply.Header))
	for name, values := range reply.Header {
		switch name {
		case "Set-Cookie", "Date", "Content-Length", "Via":
		default:
			header[name] = values
		}
	}
	return &event.Reply{Status: reply.Status, Header: header, Body: reply.Body}
}
