package intake

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/form"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// copyCheck looks for the two ways in which a route's key can be wrong without an error:
// a request is dropped that differs from the first, or a copy passes as new.
type copyCheck struct {
	client  *worker.Client
	route   *route.Route
	keys    idempotency.Reader
	notices *notice.Board
}

// first returns the request of a stored event, or false if that has left the history.
func (c copyCheck) first(id event.ID) (request event.Request, found bool, err error) {
	get := c.client.Get
	if moving, ok := c.client.Store.(store.Successor); ok {
		get = moving.GetMovedOrNot
	}
	err = c.client.Call(c.route.Name, func(ctx context.Context) error {
		ev, err := get(ctx, id)
		if found = err == nil && !ev.BodyGone() && !ev.Damage.Unsendable(); found {
			request = ev.AsReceived().Request
		}
		return err
	})
	if store.Answered(err) {
		err = nil
	}
	return request, found, err
}

// formerIdentity returns the identity under which an earlier release has stored the request, or else the given one,
// also if the store fails. Those releases left the query out of every key.
func (c copyCheck) formerIdentity(identity idempotency.Identity, r *http.Request) (idempotency.Identity, error) {
	bare, differs := identity.SlotWithoutQuery()
	if !differs {
		return identity, nil
	}
	var holder *event.Holder
	err := c.client.Call(c.route.Name, func(ctx context.Context) (err error) {
		holder, err = c.client.Holder(ctx, c.route.Name, bare)
		return err
	})
	if !store.Answered(err) {
		return identity, err
	}
	// A holder with this content is a request that really had no query.
	if holder == nil || holder.Fingerprint != identity.Fingerprint || holder.Content == event.TagOf(identity.Content) {
		return identity, nil
	}
	first, found, err := c.first(event.JoinID(c.route.Name, holder.Serial))
	if err == nil && (!found || len(c.queryDifferences(first, r)) == 0) {
		identity.Slot = bare
	}
	return identity, err
}

// withQuery mixes the query into the content that a key remembers. A copy with another query still
// has the fingerprint, so it is a duplicate, but its answer is marked Unlike.
func (c copyCheck) withQuery(content idempotency.Digest, r *http.Request) idempotency.Digest {
	if query := c.keys.StableQuery(r); len(query) > 0 {
		return idempotency.Sum(append(query, string(content[:]))...)
	}
	return content
}

// changesEachTry matches the headers that say how a request travelled, and not what it is about.
var changesEachTry = regexp.MustCompile(`(?i)^(accept.*|content-(length|encoding|type)|cookie|date|forwarded|via|user-agent|baggage|b3|priority|x-real-ip|cdn-loop|newrelic|` +
	`(x-forwarded|cf|sec|x-b3|x-datadog|x-envoy)-.*)$|trace|request-?id|correlation|signature|timestamp|retry|attempt|authorization`)

const maxNamed = 8

// trace logs a request that was dropped as a copy, if its query differs from the first one's, or with headers, if those do.
func (c copyCheck) trace(id event.ID, r *http.Request, headers bool) {
	first, found, _ := c.first(id) // a failure costs only a log line
	if !found {
		if r.URL.RawQuery != "" || headers {
			c.client.Log.Info("dropped a copy by its key alone, as the first request has left the history",
				zap.String("route", c.route.Name), zap.String("event_id", string(id)))
		}
		return
	}
	differences := c.queryDifferences(first, r)
	if headers {
		differences = append(differences, c.differences("header:", first.Header, r.Header, changesEachTry)...)
	}
	if len(differences) == 0 {
		return
	}
	parts := redact.Cut(redact.Line(strings.Join(differences[:min(len(differences), maxNamed)], " ")), 200)
	c.client.Log.Warn("dropped a copy that differs from the first request",
		zap.String("route", c.route.Name), zap.String("event_id", string(id)), zap.String("differs_in", parts))
	c.notices.Post(notice.Notice{
		Route: c.route.Name, What: "requests that differ in " + parts + " were dropped as copies, as they have the same key and body",
		Fix: fmt.Sprintf("If they are different events, add %s to the route's key line. If not, add the line: volatile %[1]s", parts),
	}, c.client.Log)
}

func (c copyCheck) queryDifferences(first event.Request, r *http.Request) []string {
	_, query, _ := strings.Cut(first.URI, "?")
	return c.differences("query:", form.Parse(query), form.Parse(r.URL.RawQuery), nil)
}

// differences returns the parts whose values differ, less the volatile ones and those whose names match skip, which may be nil.
func (c copyCheck) differences(source string, first, this map[string][]string, skip *regexp.Regexp) (parts []string) {
	all := map[string][]string{}
	maps.Copy(all, first)
	maps.Copy(all, this)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		volatile := slices.ContainsFunc(c.keys.Omit, func(p idempotency.Part) bool { return p.String() == source+name })
		if !slices.Equal(first[name], this[name]) && !volatile && (skip == nil || !skip.MatchString(name)) {
			parts = append(parts, source+name)
		}
	}
	return parts
}

// maxTokens is how many recent events a process surely remembers the bearer token of, for each route.
const maxTokens = 10_000

// tokens has the digest of the bearer token that each recent event came with.
type tokens struct {
	mu            sync.Mutex
	recent, older map[idempotency.Digest]idempotency.Digest
}

// renewed reports whether the event has come before with another token.
func (t *tokens) renewed(event, token idempotency.Digest) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, seen := t.recent[event]
	if !seen {
		before, seen = t.older[event]
	}
	if t.recent == nil || len(t.recent) >= maxTokens {
		t.older, t.recent = t.recent, map[idempotency.Digest]idempotency.Digest{}
	}
	t.recent[event] = token
	return seen && before != token
}

// noteToken tells people of a sender whose copies pass as new, since its token is in the scope and changes.
func (c copyCheck) noteToken(seen *tokens, identity idempotency.Identity, r *http.Request) {
	const part = "header:Authorization"
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !identity.Scoped || identity.Key == "" || !strings.EqualFold(scheme, "Bearer") {
		return
	}
	path := event.PathOf(r.URL.Path)
	if !seen.renewed(idempotency.Sum(path.Name, identity.Key, string(identity.Content[:])), idempotency.Sum(token)) {
		return
	}
	var others []string
	for _, p := range c.keys.Scope {
		if p.String() != part {
			others = append(others, p.String())
		}
	}
	if len(others) == len(c.keys.Scope) {
		return
	}
	if len(others) == 0 {
		others = []string{"none"}
	}
	c.notices.Post(notice.Notice{
		Route: c.route.Name, What: "one event came to " + path.Name + " with two bearer tokens, and was taken for two events",
		Fix: "If its sender renews its token, give that path a route with the line: scope " + strings.Join(others, " "),
	}, c.client.Log)
}
