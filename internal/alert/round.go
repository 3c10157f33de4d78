package alert

import (
	"context"
	"time"
)

// Round sets many conditions in a row. Nearly all of them neither hold nor held, and for those it reads the outbox only once.
// It is for one goroutine and a few seconds, since it doesn't see what other instances write after that.
type Round struct {
	alerter *Alerter
	// active is nil until the outbox has been read.
	active map[string]time.Time
}

// Round begins one.
func (al *Alerter) Round() *Round { return &Round{alerter: al} }

// SetCondition is [Alerter.SetCondition].
func (r *Round) SetCondition(ctx context.Context, a Alert, active bool) error {
	al := r.alerter
	if active || len(al.stored.recipients) == 0 || al.memory.originOf(a) != fromNowhere {
		return al.SetCondition(ctx, a, active)
	}
	if r.active == nil {
		l, err := al.stored.update(ctx, func(*ledger, time.Time) bool { return false })
		if err != nil {
			return err
		}
		r.active = l.Active
	}
	stored := a.bounded()
	stored.Condition = true
	if _, held := r.active[stored.kind()]; held {
		return al.SetCondition(ctx, a, false)
	}
	return nil
}
