package alert

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// sender works through one channel's queue.
type sender struct {
	outbox              *Outbox
	channel             Channel
	name, queue, holder string

	started bool
	// unrecorded writes down how the last send ended. Nothing more is sent until it has.
	unrecorded func(*queue, time.Time)
	storeDown  bool
	lastNotice string
}

func (s *sender) run(stop, wake <-chan struct{}) {
	defer s.record()
	for {
		select {
		case <-stop:
			return
		default:
		}
		select {
		case <-time.After(s.step()):
		case <-wake:
		case <-stop:
		}
	}
}

// step sends one message if one is due, and returns how long to wait.
func (s *sender) step() time.Duration {
	if !s.started {
		s.started = s.update((*queue).forgive) != nil
	}
	if !s.started || !s.record() {
		return pollInterval
	}
	q := s.update(func(q *queue, now time.Time) bool { return q.claim(s.holder, now) })
	if q == nil {
		return pollInterval
	}
	if q.heldBy(s.holder) {
		s.send(q.Flight.Alert)
		return 0
	}
	if kind, at := q.next(); kind != "" && q.Flight == nil {
		return min(time.Until(at), pollInterval)
	}
	return pollInterval
}

func (s *sender) send(a Alert) {
	err := s.channel.attempt(context.Background(), a)
	s.outbox.observe(s.name, err)
	if notice := s.channel.Notice(); notice != s.lastNotice {
		s.lastNotice = notice
		s.outbox.config.Log.Warn("an alert channel's settings are out of date", zap.String("channel", s.name), zap.String("notice", notice))
	}
	s.unrecorded = func(q *queue, now time.Time) {
		if err == nil || asSendError(err).partial {
			q.sent(s.outbox.config.Interval, now)
		} else {
			q.failed(asSendError(err), now)
		}
	}
}

// record reports whether the store knows how the last send ended.
func (s *sender) record() bool {
	if s.unrecorded == nil {
		return true
	}
	q := s.update(func(q *queue, now time.Time) bool {
		held := q.heldBy(s.holder)
		if held {
			s.unrecorded(q, now)
		}
		return held
	})
	if q != nil {
		s.unrecorded = nil
	}
	return q != nil
}

// update returns the channel's queue after the change, or nil if the store failed.
func (s *sender) update(change func(*queue, time.Time) bool) *queue {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	l, err := s.outbox.update(ctx, func(l *ledger, now time.Time) bool { return change(l.Queues[s.queue], now) })
	if err != nil && !s.storeDown {
		s.outbox.config.Log.Warn("alerts are waiting for the store", zap.String("channel", s.name), zap.Error(err))
	}
	s.storeDown = err != nil
	return l.Queues[s.queue]
}
