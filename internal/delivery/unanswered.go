package delivery

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// maxFollowUps bounds the memory and the retries that an outage costs.
const maxFollowUps = 256

const followUpPause = 250 * time.Millisecond

// followUp deals with a write that got no answer and may have landed. It
// repeats check in the background until the store answers it.
func (e *Engine) followUp(check func() error) {
	if e.followUps.Add(1) > maxFollowUps {
		e.followUps.Add(-1)
		return
	}
	e.spawn(func() {
		defer e.followUps.Add(-1)
		for !store.Answered(check()) {
			if !e.sleep(followUpPause, nil) {
				return
			}
		}
	})
}

// adopt runs the attempt of an admission that got no answer, if it did land.
// Otherwise its lease would expire, and count as an attempt that may have run.
func (e *Engine) adopt(r *Route, id event.ID, token string) {
	e.followUp(func() error {
		ev, err := call(e, r.Name, func(ctx context.Context) (*event.Event, error) {
			if err := e.store.Renew(ctx, r.Limits, id, token); err != nil {
				return nil, err
			}
			return e.store.Get(ctx, id)
		})
		if err == nil && ev.State == event.Delivering && ev.Token == token {
			e.attempt(r, store.Job{Event: ev})
		}
		return err
	})
}

// Reserve creates a record for a caller that will try again after an error. If
// it fails it takes back what may have landed, which the caller would mistake for another's.
func (e *Engine) Reserve(s store.Swap) (string, error) {
	stored, err := call(e, "", func(ctx context.Context) (string, error) { return e.claimRecord(ctx, s) })
	if err != nil {
		e.followUp(func() error {
			_, err := call(e, "", func(ctx context.Context) (string, error) {
				return e.store.Swap(ctx, store.Swap{Key: s.Key, Old: s.New})
			})
			return err
		})
	}
	return stored, err
}
