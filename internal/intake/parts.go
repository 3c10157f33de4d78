package intake

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/split"
)

const (
	// smallParts is how much a request's parts may take together without a turn.
	smallParts = 256 << 10
	// minPartsRoom is how much they may take with one, or twice max_body if that is more.
	minPartsRoom = 64 << 20
)

// cut waits for a turn before it makes much of a small body.
func (h *Handler) cut(r request, turn *turn) ([]split.Part, error) {
	if !h.Split.Splits() {
		return nil, nil
	}
	budget := split.Budget{Bytes: smallParts, Overhead: int64(event.HeaderSize(r.Header) + len(r.RequestURI))}
	parts, err := h.Split.Cut(r.body.json(), budget)
	if err == nil {
		return parts, nil
	}
	if err := turn.take(); err != nil {
		return nil, err
	}
	budget.Bytes = max(minPartsRoom, 2*h.Route.MaxBody)
	if parts, err = h.Split.Cut(r.body.json(), budget); err != nil {
		return nil, &Error{http.StatusRequestEntityTooLarge, err.Error()}
	}
	return parts, nil
}

// positions complete a key that a part shares with others. The one at each depth stands for a header that only keys are read from.
var positions = func() (parts []idempotency.Part) {
	for depth := range split.MaxPaths {
		parts = append(parts, mustParse(fmt.Sprint("header:", delivery.HeaderPart, "-", depth))...)
	}
	return parts
}()

// partReader returns the reader of a part's key, and sets the headers that it needs.
func (h *Handler) partReader(part split.Part, number string, keyed http.Header) idempotency.Reader {
	keys := h.reader()
	keys.Keys = slices.Concat(h.PartKeys, keys.Keys)
	for i, line := range keys.Keys {
		depth, hashed := 0, false
		for _, p := range line {
			if path, isJSON := strings.CutPrefix(p.String(), "json:"); isJSON {
				depth = max(depth, part.Depth(path))
			}
			hashed = hashed || p.String() == "body"
		}
		position := number
		if depth > 0 {
			position = part.Position(depth)
		}
		if position != "" && !hashed {
			keyed.Set(strings.TrimPrefix(positions[depth].String(), "header:"), position)
			keys.Keys[i] = append(slices.Clip(line), positions[depth])
		}
	}
	return keys
}

func (h *Handler) acceptParts(receiver *delivery.Receiver, whole request, parts []split.Part) (answer delivery.Answer, err error) {
	stored, keyed := snapshot(whole.Request), h.keyRequest(whole.Request).Clone(whole.Context())
	keyed.Header.Del("Content-Encoding")
	header := h.Route.HeaderForNewBody(stored.Header)
	volatile := slices.Concat(h.Keys.Volatile, h.preset().PartVolatile)
	var arrivals []delivery.Arrival
	for i, part := range parts {
		r := request{Request: whole.Request, body: &Body{raw: part.Body, json: func() []byte { return part.Body }}}
		if h.Ignore.matches(r) {
			continue
		}
		number := strconv.Itoa(i + 1)
		keys := h.partReader(part, number, keyed.Header)
		identity, err := h.identify(keys, keyed, part.Body)
		if err != nil {
			return delivery.Answer{}, err
		}
		// What stands around an element can differ when it comes again in another batch.
		element, _ := idempotency.Reader{Volatile: volatile, Omit: elementOmits(keys.Omit, part), MaxBody: keys.MaxBody}.Identify(keyed, part.Element) // it is valid JSON
		identity.Fingerprint, identity.Content = element.Fingerprint, element.Content
		a := delivery.Arrival{Identity: identity, Request: stored, Links: event.Links{Part: event.Part{Number: i + 1, Count: len(parts)}}}
		a.Request.Header = maps.Clone(header)
		a.Request.Header.Set(delivery.HeaderPart, number)
		h.direct(&a, r, keyed)
		arrivals = append(arrivals, a)
	}
	if limit := h.Route.Limits.MaxPending; int64(len(arrivals)) > limit {
		return delivery.Answer{}, &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body has more elements than the route's max_pending of %d", limit)}
	}
	h.Metrics.Parts.WithLabelValues(h.Route.Name, string(delivery.Ignored)).Add(float64(len(parts) - len(arrivals)))
	if len(arrivals) == 0 {
		answer = receiver.Ignore(h.Route)
	} else if answer, err = receiver.AcceptParts(h.Route, arrivals); err != nil {
		return answer, err
	}
	receiver.Traffic.CountTotals(h.Route.Name, report.Counts{Ignored: int64(len(parts) - len(arrivals))})
	return answer, nil
}

// elementOmits returns the volatile parts that lie within a part's element, as they are named from there.
func elementOmits(omit []idempotency.Part, part split.Part) (parts []idempotency.Part) {
	for _, p := range omit {
		if path, isJSON := strings.CutPrefix(p.String(), "json:"); isJSON {
			if inner, within := part.Within(path); within {
				parts = append(parts, mustParse("json:"+inner)...)
			}
		}
	}
	return parts
}
