package intake

import (
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
)

// Outlet is a route that events go to, with what is decided for it from their requests.
type Outlet struct {
	Route *route.Route
	// Takes, if set, picks the events that a branch gets.
	Takes Matcher
	// Hold, if set, picks the events that need a person's approval. With SharesHold, a copy needs it if its original does.
	Hold       Matcher
	SharesHold bool
	// GroupBy puts events in groups: to gather them if the route does, and otherwise to order them.
	GroupBy []idempotency.Part
}

const maxGroupName = 200

// group gives an arrival its turn on an outlet, unless it lacks a part.
func (h *Handler) group(o Outlet, a *delivery.Arrival, r *http.Request) {
	if len(o.GroupBy) == 0 {
		return
	}
	values, scope, err := h.reader().Values(r, a.Body, o.GroupBy)
	if err != nil || slices.Contains(values, "") { // its key has been read, so it has no error
		h.Metrics.Ungrouped.WithLabelValues(o.Route.Name).Inc()
		h.ungroupedWarning.Do(func() {
			h.Log.Warn("an event lacks a part of order_by or gather, so it goes alone", zap.String("on", o.Route.Name), zap.Stringers("expected", o.GroupBy))
		})
		return
	}
	names, shown := []string{"order"}, make([]string, len(values))
	if a.Turn.Gathers = o.Route.Limits.Gather.MaxEvents > 0; a.Turn.Gathers {
		names = []string{"gather", string(scope[:])}
	}
	for i, part := range o.GroupBy {
		names, shown[i] = append(names, part.String(), values[i]), values[i]
		if source, name, _ := strings.Cut(part.String(), ":"); (source == "header" || source == "query") && (redact.Fields{Secret: o.Route.SecretFields}).IsSecret(name) {
			shown[i] = redact.Mask
		}
	}
	a.Turn.Group, a.Links.Group = idempotency.Sum(names...), redact.Cut(strings.Join(shown, "|"), maxGroupName)
}

// copyOf returns a branch's copy of an arrival that is not yet in a group, or false if the branch doesn't take it.
func (o Outlet) copyOf(a delivery.Arrival, r request) (delivery.Copy, bool) {
	if o.Takes != nil && !o.Takes.matches(r) {
		return delivery.Copy{}, false
	}
	a.Hold = a.Hold && o.SharesHold || o.Hold.matches(r)
	// A copy that is not worth a dead letter is not worth a person's approval either.
	return delivery.Copy{Route: o.Route, Arrival: a}, !a.Hold || !o.Route.BestEffort
}
