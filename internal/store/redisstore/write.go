package redisstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Register implements store.Store.
func (s *Store) Register(ctx context.Context, route string) error {
	if err := s.client.SAdd(ctx, s.prefix+"routes", route).Err(); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}

type leaseArgs struct {
	Token                                 string
	Repeated                              bool
	Attempts, Triages, Alerts, OnFailures int
	Cutoff                                int64
}

type leaseResult struct {
	Next time.Duration
	Now  int64
}

var leaseScript = newScript[leaseArgs, leaseResult]("read", "replies", "history", "pace", "groups", "regroup", "pick", "lease")

// Lease implements store.Store.
func (s *Store) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	r, events, err := leaseScript.within(l).change(ctx, s, w.Route, leaseArgs{
		Token: w.Token, Repeated: w.Repeated,
		Attempts: w.Jobs[event.AttemptTask], Triages: w.Jobs[event.TriageTask], Alerts: w.Jobs[event.AlertTask], OnFailures: w.Jobs[event.OnFailureTask],
		Cutoff: s.grace.Cutoff(w.Route, l.Lease).UnixMicro(),
	})
	s.grace.Observe(w.Route, err)
	if err != nil {
		return store.Batch{}, err
	}
	s.grace.Reached(w.Route, l.Lease, time.UnixMicro(r.Now))
	batch := store.Batch{Next: r.Next}
	for i := range events {
		found := foundEvents.decode(events.list(i))
		batch.Jobs = append(batch.Jobs, store.Job{Event: found.event(w.Route), Task: found.Task, Unread: found.Unread, Expired: found.Expired, Probe: found.Probe})
	}
	return batch, nil
}

type renewArgs struct{ Serial, Token string }

var renewScript = newScript[renewArgs, none]("renew")

// Renew implements store.Store.
func (s *Store) Renew(ctx context.Context, l store.Limits, id event.ID, token string) error {
	_, _, err := renewScript.within(l).change(ctx, s, id.Route(), renewArgs{Serial: id.Serial(), Token: token})
	s.grace.Observe(id.Route(), err)
	return err
}

type applyArgs struct {
	Serial, Key, Expect, Token, WindowMs string
	// ConflictKey is set if the change supersedes dead letters, and then a conflict's ContestedKey too.
	ConflictKey, ContestedKey string
	// Batch is set for a gathered event, and PathName if the signal is bad.
	Batch, PathName                    string
	State                              event.State
	Cause                              retrypolicy.Cause
	Signal                             retrypolicy.Signal
	Path                               idempotency.Digest
	KeyAction                          event.KeyAction
	Task                               event.Task
	Unrouted, Busy, Forget, Released   bool
	Gathers, MayEndBatch, FreesMembers bool
	AttemptCount                       int
	Delay                              time.Duration
	// BareHolder is Holder without its reply, or empty if that reply is small.
	Holder, BareHolder, Progress, Review []byte
	// Trace is set for a finished or gathered event. NewRequest, if set, is a size, the envelope's length, the envelope and the body.
	Trace, NewRequest []byte
}

type applyResult struct{ Forgotten, Scheduled bool }

var applyScript = newScript[applyArgs, applyResult]("replies", "history", "traces", "groups", "breaker", "apply")

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	encoded, err := c.Encode()
	if err != nil {
		return store.Applied{}, err
	}
	e := c.Event
	args := applyArgs{
		Serial: e.ID.Serial(), Key: keyName(e.KeyHash), Expect: c.Expect, Token: e.Token, WindowMs: milliseconds(c.Window),
		State: e.State, Cause: e.Cause, Signal: c.Signal, Path: e.Path, KeyAction: c.Key, Task: e.Task(), Unrouted: e.Unrouted, Busy: e.Busy(), Forget: c.Forget,
		Released: c.Released, AttemptCount: e.AttemptCount, Delay: c.Delay,
		Gathers: e.Gathers, Batch: c.Batch(), MayEndBatch: c.MayEndBatch(), FreesMembers: c.FreesMembers(), PathName: c.UnwellPath(),
		Holder: encoded.Holder, BareHolder: store.WithoutReply(encoded.Holder), Progress: encoded.Progress, Review: encoded.Review,
	}
	if e.State.Finished() || e.State == event.Gathered {
		args.Trace = encodeTrace(store.TraceOf(e))
	}
	if c.NewRequest {
		envelope := e.Envelope.Encode()
		sizes := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(e.Size)), uint32(len(envelope)))
		args.NewRequest = slices.Concat(sizes, envelope, e.Body)
	}
	if c.Supersedes() {
		args.ConflictKey = keyName(e.ConflictHash())
		if contested, ok := e.Contested(); ok {
			args.ContestedKey = keyName(contested)
		}
	}
	r, _, err := applyScript.within(l).change(ctx, s, e.ID.Route(), args)
	return store.Applied(r), err
}

// milliseconds is an expiry as Redis takes it. It goes as text, which Lua is slow to make of a number.
func milliseconds(d time.Duration) string { return strconv.FormatInt(max(d.Milliseconds(), 1), 10) }

// pauseArgs has no Name for the whole route.
type pauseArgs struct {
	Path   idempotency.Digest
	Name   string
	Paused bool
}

var pauseScript = newScript[pauseArgs, none]("pause")

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, route string, path event.Path, paused bool) error {
	_, _, err := pauseScript.change(ctx, s, route, pauseArgs{Path: path.Digest, Name: path.Name, Paused: paused})
	return err
}

type paceArgs struct{ Every time.Duration }

var paceScript = newScript[paceArgs, none]("set_pace")

// SetPace implements store.Store.
func (s *Store) SetPace(ctx context.Context, route string, every time.Duration) error {
	_, _, err := paceScript.change(ctx, s, route, paceArgs{Every: every})
	return err
}
