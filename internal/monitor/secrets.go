package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
)

// SecretUse says when one of a provider's secrets last verified a request, on any instance.
type SecretUse struct {
	// Position counts from 1, along the provider line.
	Position int `json:"position"`
	// LastMatch is nil if it has had none since it was first seen.
	LastMatch *time.Time `json:"last_match"`
	Since     time.Time  `json:"since,omitzero"`
}

// Describe says it in words.
func (u SecretUse) Describe() string {
	switch {
	case u.LastMatch != nil:
		return fmt.Sprintf("secret %d last matched at %s, %s ago", u.Position, u.LastMatch.UTC().Format(time.DateTime+" UTC"), max(time.Since(*u.LastMatch), 0).Round(time.Second))
	case u.Since.IsZero():
		return fmt.Sprintf("secret %d has never matched", u.Position)
	}
	return fmt.Sprintf("secret %d has never matched since %s", u.Position, u.Since.UTC().Format(time.DateTime+" UTC"))
}

// secretUses is a route's record. It goes by each secret's tag, since positions change when one is added or dropped.
type secretUses map[string]secretUse

type secretUse struct {
	Since   time.Time `json:"since"`
	Matched time.Time `json:"matched,omitzero"`
}

const (
	secretsTTL = 400 * 24 * time.Hour
	// maxSecretUses is how many a route's record holds before it forgets those that are no longer configured.
	maxSecretUses = 32
)

// matches has when each secret last matched in this process, by its tag.
type matches struct {
	mu   sync.Mutex
	last map[string]time.Time
	// shared has, by route, what the store last heard from this process.
	shared map[string]sharedMatches
}

type sharedMatches struct {
	last map[string]time.Time
	at   time.Time
}

// unshared returns a route's matches, and whether the store should hear of them.
func (ms *matches) unshared(r *route.Route) (last map[string]time.Time, due bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	last = map[string]time.Time{}
	for _, tag := range r.SecretTags {
		last[tag] = ms.last[tag]
	}
	shared := ms.shared[r.Name]
	return last, len(last) > 0 && (time.Since(shared.at) >= retellAfter || !maps.EqualFunc(last, shared.last, time.Time.Equal))
}

func (ms *matches) noteShared(route string, last map[string]time.Time) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.shared == nil {
		ms.shared = map[string]sharedMatches{}
	}
	ms.shared[route] = sharedMatches{last, time.Now()}
}

func (ms *matches) note(tag string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.last == nil {
		ms.last = map[string]time.Time{}
	}
	ms.last[tag] = time.Now().UTC().Truncate(time.Second)
}

func (ms *matches) of(tag string) time.Time {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.last[tag]
}

// addTo reports whether a route's record lacked anything that this process knows.
func (ms *matches) addTo(uses *secretUses, r *route.Route) (news bool) {
	if *uses == nil {
		*uses = secretUses{}
	} else if len(*uses) > maxSecretUses {
		maps.DeleteFunc(*uses, func(tag string, _ secretUse) bool { return !slices.Contains(r.SecretTags, tag) })
	}
	for _, tag := range r.SecretTags {
		use, known := (*uses)[tag]
		if !known {
			use.Since, news = time.Now().UTC().Truncate(time.Second), true
		}
		if own := ms.of(tag); own.After(use.Matched) {
			use.Matched, news = own, true
		}
		(*uses)[tag] = use
	}
	return news
}

// CountMatch implements delivery.Counter.
func (m Meter) CountMatch(tag string) { m.memory.matches.note(tag) }

func (m Meter) secretUses(ctx context.Context, r *route.Route, share bool) (secretUses, error) {
	return store.Update(ctx, m.client, idempotency.Sum("secret uses", r.Name), secretsTTL, func(uses *secretUses) bool {
		return m.memory.matches.addTo(uses, r) && share
	})
}

// shareMatches tells the other instances. After a failure the next round does.
func (m Meter) shareMatches(r *route.Route) {
	last, due := m.memory.matches.unshared(r)
	if !due {
		return
	}
	err := m.client.Call(r.Name, func(ctx context.Context) error {
		_, err := m.secretUses(ctx, r, true)
		return err
	})
	if err == nil {
		m.memory.matches.noteShared(r.Name, last)
	}
}

// Secrets describes each of a route's secrets.
func (m Meter) Secrets(ctx context.Context, name string) (all []SecretUse, _ error) {
	r := m.routes.OrDefault(name)
	if len(r.SecretTags) == 0 {
		return nil, nil
	}
	uses, err := m.secretUses(ctx, r, false)
	if err != nil {
		return nil, err
	}
	for i, tag := range r.SecretTags {
		use := SecretUse{Position: i + 1, Since: uses[tag].Since}
		if matched := uses[tag].Matched; !matched.IsZero() {
			use.LastMatch = &matched
		}
		all = append(all, use)
	}
	return all, nil
}
