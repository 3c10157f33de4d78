package redisstore

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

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

// Admit implements store.Store.
func (s *Store) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	e := a.Event
	progress, err := json.Marshal(&e.Progress)
	if err != nil {
		return store.Admitted{}, err
	}
	head := pack(e.ID.Serial(), slotName(e.Slot), slotName(e.SideSlot()), string(e.State), string(e.Cause), e.Token, store.KeyTag(e.Key)).
		digest(e.Path).flag(a.Start).flag(!a.NoClaim).
		numbers(e.Size, micros(l.Lease), l.MaxPending, l.MaxDead, l.MaxBytes, int64(l.Concurrency), micros(l.StartEvery), int64(l.Breaker.Threshold))
	r, err := s.change(ctx, admitScript, e.ID.Route(), head, e.Holder(nil).Encode(), e.Envelope.Encode(), progress, e.Body)
	if err != nil {
		return store.Admitted{}, err
	}
	if r.text(0) == "held" {
		holder, err := event.DecodeHolder(r.text(1))
		return store.Admitted{Holder: holder}, err
	}
	return store.Admitted{Started: r.flag(1), Blocked: r.flag(2), Queue: r.duration(3)}, nil
}

// Lease implements store.Store.
func (s *Store) Lease(ctx context.Context, l store.Limits, w store.Want) (store.Batch, error) {
	r, err := s.change(ctx, leaseScript, w.Route,
		w.Token, w.Attempts, w.Chores, s.grace.Cutoff(w.Route, l.Lease).UnixMicro(), w.Repeated,
		micros(l.Lease), l.Concurrency, micros(l.StartEvery), l.Breaker.Threshold)
	if err != nil {
		s.grace.Lost(w.Route)
		return store.Batch{}, err
	}
	s.grace.Reached(w.Route, l.Lease, time.UnixMicro(r.number(2)))
	batch := store.Batch{Next: r.duration(1)}
	for i := 3; i < len(r); i += 3 {
		job, err := decodeEvent(event.JoinID(w.Route, r.text(i)), r.list(i+1))
		if err != nil {
			return store.Batch{}, err
		}
		job.Probe = r.flag(i + 2)
		batch.Jobs = append(batch.Jobs, job)
	}
	return batch, nil
}

// Renew implements store.Store.
func (s *Store) Renew(ctx context.Context, l store.Limits, id event.ID, token string) error {
	_, err := s.change(ctx, renewScript, id.Route(), id.Serial(), token, micros(l.Lease))
	return err
}

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, l store.Limits, c store.Change) (store.Applied, error) {
	e := c.Event
	progress, err := json.Marshal(&e.Progress)
	if err != nil {
		return store.Applied{}, err
	}
	review, err := c.EncodeReview()
	if err != nil {
		return store.Applied{}, err
	}
	window := strconv.FormatInt(max(c.Window.Milliseconds(), 1), 10)
	head := pack(e.ID.Serial(), slotName(e.Slot), c.Expect, e.Token, string(e.State), string(e.Cause), string(c.Signal), window).
		digest(e.Path).flag(e.Unrouted).flag(c.Forget).
		numbers(int64(e.Tries), int64(c.Slot), micros(c.Delay), l.History, l.HistoryBytes,
			int64(l.Breaker.Threshold), micros(l.Breaker.Cooldown), micros(min(l.Breaker.Cooldown, retrypolicy.DownProbeInterval)))
	r, err := s.change(ctx, applyScript, e.ID.Route(), head, e.Holder(c.Reply).Encode(), progress, review)
	if err != nil {
		return store.Applied{}, err
	}
	return store.Applied{Forgotten: r.flag(1), Scheduled: r.flag(2)}, nil
}

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, route string, paused bool) error {
	_, err := s.change(ctx, pauseScript, route, paused)
	return err
}
