package delivery

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/upstream"
	"github.com/hookguard/hookguard/retrypolicy"
)

// The headers that an upstream gets with each attempt.
const (
	HeaderEventID = "Hookguard-Event-Id"
	HeaderAttempt = "Hookguard-Attempt"
	// HeaderPart is only on a part of a split request, and has its number.
	HeaderPart = "Hookguard-Part"
)

const (
	// maxRelayed is the largest reply that a waiting sender gets in place of an acknowledgement.
	maxRelayed = 16 << 20
	// maxInspected is how much of a reply is read to classify it.
	maxInspected = 1 << 20
	// maxStoredHeader is the most bytes of a reply's headers that are stored with it.
	maxStoredHeader = 16 << 10
)

// send gives the upstream the event as it came.
func send(r *route.Route, ev *event.Event, senderWaits bool) Outcome {
	request := ev.Request
	request.Header = request.Header.Clone()
	request.Header.Set(HeaderEventID, string(ev.ID))
	request.Header.Set(HeaderAttempt, strconv.Itoa(ev.Progress.PossibleRuns+1))
	if r.Prepare != nil {
		r.Prepare(ev, request.Header)
	}
	keep := max(r.MaxReply, maxInspected)
	if senderWaits {
		keep = max(keep, maxRelayed)
	}
	ctx, cancel := r.WithTimeout()
	defer cancel()
	x := r.Upstream.Send(ctx, request, ev.Body, keep)
	if x.Reply == nil {
		return noReply(r, ev, x)
	}

	reply := x.Reply
	body, err := idempotency.Decompress(reply.Header.Get("Content-Encoding"), reply.Body, maxRelayed)
	if err != nil {
		body = nil
	}
	body = body[:min(len(body), maxInspected)]
	o := Outcome{
		Outcome:   r.Classifier.Classify(retrypolicy.Response{Status: reply.Status, Header: reply.Header, Body: body}, time.Now()),
		requestID: requestID(reply.Header),
		early:     string(body) == `{"message":"Workflow was started"}`,
	}
	if !x.Partial {
		o.reply = reply
	}
	switch {
	case o.Class != retrypolicy.Delivered:
		o.Problem = redact.Text(errorText(reply.Status, body), r.PrivateValues(ev))
	case reply.Status == http.StatusInternalServerError && !r.Classifier.SuccessStatus.Has(reply.Status):
		// The classifier knows this error for that of a run that ended well, which the sender must not see as a failure.
		ack, _ := json.Marshal(Acknowledgement{ID: ev.ID, Status: Delivered})
		o.reply = &event.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: ack}
	}
	return o
}

func noReply(r *route.Route, ev *event.Event, x upstream.Exchange) Outcome {
	o := Outcome{Outcome: retrypolicy.Outcome{Class: retrypolicy.Failed}, Problem: redact.Text(x.Err.Error())}
	if x.Unsent {
		o.Class = retrypolicy.Unavailable
	} else {
		// The error for a malformed answer quotes it.
		o.Problem = redact.Text(o.Problem, r.PrivateValues(ev))
	}
	return o
}

func requestID(h http.Header) string {
	id := cmp.Or(h.Get("X-Request-Id"), h.Get("Request-Id"), h.Get("X-Correlation-Id"), h.Get("X-Amzn-Requestid"))
	return redact.Cut(redact.Line(id), 128)
}

// errorText picks the message out of an error's body, which leaves stack traces behind.
func errorText(status int, body []byte) string {
	for _, path := range []string{"message", "error.message", "error", "detail"} {
		if message := gjson.GetBytes(body, path); message.Type == gjson.String && message.Str != "" {
			return message.Str
		}
	}
	return cmp.Or(string(body), http.StatusText(status))
}

// storable returns what of a reply is kept for copies, or nil if it is too large.
func storable(r *route.Route, reply *event.Reply) *event.Reply {
	if reply == nil || int64(len(reply.Body)) > r.MaxReply || event.HeaderSize(reply.Header) > maxStoredHeader {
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
