package intake

import (
	"net/http"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/report"
)

// request is a verified request, with its own body or with that of one part.
type request struct {
	*http.Request
	origin Origin
	body   *Body
}

// accept stores the events that a request becomes. It calls stored before it waits for a result.
func (h *Handler) accept(receiver *delivery.Receiver, r request, stored func()) (delivery.Answer, error) {
	turn, err := h.uploads.decode(r.Request, r.body.raw)
	if err != nil {
		return delivery.Answer{}, err
	}
	defer turn.release()
	parts, err := h.cut(r, &turn)
	if err != nil {
		return delivery.Answer{}, err
	}
	if len(parts) > 0 {
		return h.acceptParts(receiver, r, parts)
	}
	if h.Ignore.matches(r) {
		receiver.Traffic.CountTotals(h.Route.Name, report.Counts{Ignored: 1})
		return receiver.Ignore(h.Route), nil
	}
	if h.isChat(r) {
		return delivery.Answer{}, errChat
	}
	keys, keyed := h.reader(), h.keyRequest(r.Request)
	if h.provider != nil && h.provider.Repeats(r.body.raw) {
		keys.Keys = nil
	}
	identity, err := h.identify(keys, keyed, r.body.raw)
	if err != nil {
		return delivery.Answer{}, err
	}
	copies := copyCheck{client: receiver.Pool.Client, route: h.Route, keys: keys, notices: h.Notices}
	copies.noteToken(&h.tokens, identity, r.Request)
	if identity, err = copies.formerIdentity(identity, r.Request); err != nil && !h.Route.Spool {
		return delivery.Answer{}, err
	}
	identity.Content = copies.withQuery(identity.Content, r.Request)
	a := delivery.Arrival{Identity: identity, Request: snapshot(r.Request), Stored: stored, NeedsReply: showsAnswer(r.Request)}
	// Copies under one scope have shown the same credentials. Without any, only the address tells senders apart.
	if h.signs() {
		a.Sender = h.signer
	} else if !identity.Scoped {
		a.Sender = idempotency.Sum(r.origin.Client)
	}
	h.direct(&a, r, keyed)
	*r.body = Body{} // or it would stay, unpacked too, for as long as the sender waits
	turn.release()
	answer, err := receiver.Accept(r.Context(), h.Route, a)
	// A key that is only a hash says nothing of the headers. A signing sender's differ in ways that its preset knows.
	if byHash := identity.ByBody && !h.signs(); err == nil && answer.Result == delivery.Duplicate && (answer.Unlike || byHash) {
		copies.trace(answer.ID, r.Request, byHash)
	}
	return answer, err
}

func (h *Handler) reader() idempotency.Reader {
	keys := h.Keys
	keys.MaxBody = h.Route.MaxBody
	return keys
}

// direct gives an arrival its body, and decides its approval, its copies and their groups. keyed is the request that parts are read from.
func (h *Handler) direct(a *delivery.Arrival, r request, keyed *http.Request) {
	a.Body, a.Path, a.Hold = r.body.raw, idempotency.Sum(idempotency.NormalizePath(r.URL.Path)), h.Hold.matches(r)
	var copies []delivery.Copy
	for _, branch := range h.Branches {
		if c, taken := branch.copyOf(*a, r); taken {
			h.group(branch, &c.Arrival, keyed)
			copies = append(copies, c)
		}
	}
	a.Copies = copies
	h.group(h.Outlet, a, keyed)
}
