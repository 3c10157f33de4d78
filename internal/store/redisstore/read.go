package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Routes implements store.Store.
func (s *Store) Routes(ctx context.Context) ([]string, error) {
	routes, err := s.client.SMembers(ctx, s.prefix+"routes").Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	slices.Sort(routes)
	return routes, nil
}

// Holder implements store.Store.
func (s *Store) Holder(ctx context.Context, route string, key idempotency.Digest) (*event.Holder, error) {
	home, err := s.home(ctx, route)
	if err != nil {
		return nil, err
	}
	answer, err := s.lookups.run(ctx, home, &command{key: s.key(home, "k:"+keyName(key))})
	if err != nil {
		return nil, err
	}
	if holder, _ := answer.Val().(string); holder != "" {
		return event.DecodeHolder(holder), nil
	}
	return nil, nil
}

type getArgs struct{ Serial string }

var getScript = newScript[getArgs, none]("read", "get")

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, id event.ID) (*event.Event, error) {
	_, events, err := getScript.read(ctx, s, id.Route(), getArgs{Serial: id.Serial()})
	if err != nil {
		return nil, err
	}
	found := foundEvents.decode(events.list(0))
	if found.BodyApart {
		// No script, which would copy it.
		var home home
		if home, err = s.home(ctx, id.Route()); err != nil {
			return nil, err
		}
		found.Body, err = s.bulk.HGet(ctx, s.key(home, "e:"+id.Serial()), "body").Bytes()
	}
	switch {
	case errors.Is(err, redis.Nil):
		return nil, store.ErrNotFound
	case err != nil:
		return nil, fmt.Errorf("redis: %w", err)
	}
	e := found.event(id.Route())
	if found.BodyApart && e.Damage&event.DamagedBody != 0 {
		// It may have been erased or amended between the two reads.
		if _, events, err = getScript.read(ctx, s, id.Route(), getArgs{Serial: id.Serial()}); err != nil || foundEvents.decode(events.list(0)).Token != found.Token {
			return s.Get(ctx, id)
		}
	}
	return e, nil
}

func stateIndex(state event.State) string       { return "in:" + string(state) }
func causeIndex(cause retrypolicy.Cause) string { return "in:dead:" + string(cause) }

// pageArgs select the members that are Prefix and a serial, of the sorted sets that Index names with spaces between.
type pageArgs struct {
	Index, Prefix, From, Before string
	Limit                       int
	// Line means that Prefix is a group, whose line is read from the front.
	Line, Bodies bool
}

func pageOf(index string, q store.Query) pageArgs {
	return pageArgs{Index: index, From: q.From, Before: cmp.Or(q.Before, "~"), Limit: q.Limit, Bodies: q.Bodies}
}

var listScript = newScript[pageArgs, none]("read", "order", "list")

// List implements store.Store.
func (s *Store) List(ctx context.Context, q store.Query) (events []*event.Event, _ error) {
	page := pageOf(stateIndex(q.State), q)
	switch {
	case q.Group != idempotency.Digest{}:
		page.Index, page.Prefix, page.Line = "lines", keyName(q.Group), true
	case q.Key != "":
		page.Index, page.Prefix = "keys", store.KeyTag(q.Key)
	case q.AnyOf != nil:
		page.Index = ""
		for _, state := range q.AnyOf {
			page.Index += " " + stateIndex(state)
		}
	case q.Cause != "":
		page.Index = causeIndex(q.Cause)
	case q.Busy:
		page.Index = "busy"
	}
	_, found, err := listScript.read(ctx, s, q.Route, page)
	for i := range found {
		events = append(events, foundEvents.decode(found.list(i)).event(q.Route))
	}
	return events, err
}

var reviewsScript = newScript[pageArgs, none]("reviews")

// Reviews implements store.Store.
func (s *Store) Reviews(ctx context.Context, q store.Query) (reviews []event.Review, _ error) {
	_, stored, err := reviewsScript.read(ctx, s, q.Route, pageOf("reviews", q))
	for i := range stored {
		reviews = append(reviews, store.DecodeReview([]byte(stored.text(i))))
	}
	return reviews, err
}

type statsResult struct {
	Busy, Bytes, ReplyBytes         int64
	InLine, Behind, Gathering       int64
	OldestDue, OldestUnpaused, Pace time.Duration
	Paused, BreakerOpen             bool
	Oldest                          string
}

var statsScript = newScript[none, statsResult]("order", "stats")

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context, route string) (store.Stats, error) {
	r, lists, err := statsScript.read(ctx, s, route, none{})
	if err != nil {
		return store.Stats{}, err
	}
	stats := store.Stats{
		States: map[event.State]int64{}, Causes: map[retrypolicy.Cause]int64{},
		Busy: r.Busy, Bytes: r.Bytes, ReplyBytes: r.ReplyBytes, OldestDue: r.OldestDue, Paused: r.Paused, BreakerOpen: r.BreakerOpen,
		InLine: r.InLine, Behind: r.Behind, Gathering: r.Gathering, Oldest: r.Oldest, OldestUnpaused: r.OldestUnpaused, Pace: r.Pace,
	}
	indexes, paths, sizes := lists.list(0), lists.list(1), map[string]int64{}
	for i := range paths {
		path := paths.list(i)
		found := store.PathStats{Path: event.Path{Name: path.text(0)}, Paused: path.number(1) == 1, BreakerOpen: path.number(2) == 1, Parked: path.number(3)}
		copy(found.Digest[:], path.text(4))
		if envelope, err := event.DecodeEnvelope(path.text(5)); err == nil {
			found.Name = envelope.PathName()
		}
		stats.AddPaths(found)
	}
	for i := range indexes {
		sizes[indexes.list(i).text(0)] = indexes.list(i).number(1)
	}
	for _, state := range event.States {
		stats.States[state] = sizes[stateIndex(state)]
	}
	for _, cause := range event.Causes {
		if n := sizes[causeIndex(cause)]; n > 0 {
			stats.Causes[cause] = n
		}
	}
	return stats, nil
}
