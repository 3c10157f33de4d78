package deadletter

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store"
)

// Compare says how a conflict's body differs from that of the first event with its key. It returns nil if either is gone.
func Compare(ctx context.Context, s store.Store, conflict *event.Event) (*readable.Comparison, error) {
	first, err := firstWithKey(ctx, s, conflict)
	return compare(first, conflict), err
}

// firstWithKey returns nil if there is nothing to compare.
func firstWithKey(ctx context.Context, s store.Store, conflict *event.Event) (*event.Event, error) {
	if conflict.Progress.ConflictsWith == "" || conflict.BodyGone() {
		return nil, nil
	}
	first, err := s.Get(ctx, conflict.Progress.ConflictsWith)
	if err != nil || first.BodyGone() || first.Damage.Unsendable() {
		return nil, err
	}
	return first.AsReceived(), nil
}

func compare(first, conflict *event.Event) *readable.Comparison {
	if first == nil {
		return nil
	}
	conflict = conflict.AsReceived()
	return readable.Compare(first.Request.Header, first.Body, conflict.Request.Header, conflict.Body)
}

var (
	idHeader = regexp.MustCompile(`(?i)(^|-)(delivery|delivery-id|event-id|event-uuid|webhook-id|message-id|idempotency-key)$`)
	// idFields are tried in order: a bare id is often that of a record, and not of the event.
	idFields = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^([^.]+\.)?(event|delivery|notification|idempotency)[_.-]?(id|uuid|key)$`),
		regexp.MustCompile(`(?i)^(([^.]+\.)?(message|request|submission)[_.-]?)?(id|uuid|guid)$`),
	}
	// A field says when or how often a copy was sent if its name does, or if it holds a time.
	aboutSending = regexp.MustCompile(`(?i)(sent|send|deliver|attempt|retr(y|ies)|timestamp)[^.]*$`)
	timeValue    = regexp.MustCompile(`^"?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.Z+ -]*|1\d{9}(\d{3}|\.\d+)?)"?$`)
	// plainName keeps a sender's text out of a line that an admin will paste.
	plainName = regexp.MustCompile(`^[\w.-]{1,60}$`)
	index     = regexp.MustCompile(`\b\d+\.`)
)

const maxVolatile = 4

// advise gives the line of configuration that would have avoided a conflict. first, and with it the comparison, may be nil.
func advise(first, conflict *event.Event, c *readable.Comparison) string {
	path, header := redact.CutMiddle(conflict.PathName(), 80), conflict.Request.Header
	source := readable.Source(header, conflict.Body)
	if first == nil {
		// Every field then counts as different.
		c = readable.Compare(nil, nil, header, conflict.Body)
	}
	id := eventID(first, conflict, source, c)
	if volatile := sendingFields(source, c.Differences); id == "" && first != nil && len(volatile) > 0 && c.More == 0 {
		return "It differs from the first event with its key only in a time or a count. If it is a copy, discard it. The route of " + path +
			" needs this line, which holds for events that come after it is added: volatile " + strings.Join(volatile, " ") + " (if it is a new event: key body)"
	}
	advice := "If it is a new event, its key names the webhook and not the event, as n8n's own webhookId does. Give " + path +
		" a route with the line: key " + cmp.Or(id, "body") + " (then replay)"
	named := slices.DeleteFunc(slices.Clone(c.Differences), func(d readable.Difference) bool {
		return !aboutSending.MatchString(d.At) || source+":"+d.At == id
	})
	if volatile := sendingFields(source, named); len(volatile) > 0 {
		advice += ". If a retry changes these, add too: volatile " + strings.Join(volatile, " ")
	}
	return advice
}

// eventID returns the part that is named like an event's id and differs, or "".
func eventID(first, conflict *event.Event, source string, c *readable.Comparison) string {
	header := conflict.Request.Header
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if idHeader.MatchString(name) && plainName.MatchString(name) && (first == nil || first.Request.Header.Get(name) != header.Get(name)) {
			return "header:" + name
		}
	}
	for _, named := range idFields {
		for _, d := range c.Differences {
			if source != "" && d.This != "" && named.MatchString(d.At) && plainName.MatchString(d.At) {
				return source + ":" + d.At
			}
		}
	}
	return ""
}

// sendingFields returns the parts that differ, if all are about the sending.
func sendingFields(source string, differences []readable.Difference) (parts []string) {
	for _, d := range differences {
		if !plainName.MatchString(d.At) || !aboutSending.MatchString(d.At) && !timeValue.MatchString(d.This) {
			return nil
		}
		if source == "json" {
			d.At = index.ReplaceAllString(d.At, "*.")
		}
		if part := source + ":" + d.At; !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	if source == "" || len(parts) > maxVolatile {
		return nil
	}
	return parts
}
