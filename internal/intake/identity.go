package intake

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/idempotency"
)

// Identity lists, a line each, the settings by which the route tells a copy from a new event. Instances
// compare it, also those of different releases, so its words must stay as they are.
func Identity(h *Handler, split []string) string {
	words := func(parts []idempotency.Part) (texts []string) {
		for _, p := range parts {
			texts = append(texts, p.String())
		}
		return texts
	}
	var keys []string
	for _, line := range h.Keys.Keys {
		keys = append(keys, strings.Join(words(line), " "))
	}
	orNone := func(texts []string, between string) string { return cmp.Or(strings.Join(texts, between), "none") }
	provider := "none"
	if h.provider != nil {
		if provider = h.provider.Name; !h.signs() {
			provider += " unsigned"
		}
	}
	return fmt.Sprintf("key %s\nscope %s\nvolatile %s\nsplit %s\nprovider %s", orNone(keys, ", then "), orNone(words(h.Keys.Scope), " "),
		orNone(slices.Sorted(slices.Values(words(h.Keys.Omit))), " "), orNone(split, " "), provider)
}
