package redisstore

import (
	"time"

	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// limitsArgs is `limits` in Lua. A script gets it once, however many events it works on.
type limitsArgs struct {
	MaxPending, MaxDead, MaxBytes              int64
	MaxHistory, MaxHistoryBytes, MaxReplyBytes int64
	Concurrency, MaxRunning, Threshold         int
	Lease, StartEvery, Cooldown, DownCooldown  time.Duration
	HoldDead                                   bool
	MaxEvents                                  int
	MaxGathered                                int64
	Quiet, MaxWait, HistoryAge                 time.Duration
}

var limitsLayout = layoutOf[limitsArgs]()

func packLimits(l store.Limits) []byte {
	return limitsLayout.pack(&limitsArgs{
		MaxPending: l.MaxPending, MaxDead: l.MaxDead, MaxBytes: l.MaxBytes,
		MaxHistory: l.History, MaxHistoryBytes: l.HistoryBytes, MaxReplyBytes: l.ReplyBytes, HistoryAge: l.HistoryAge,
		Concurrency: l.Concurrency, MaxRunning: l.MaxRunning, Threshold: l.Breaker.Threshold,
		Lease: l.Lease, StartEvery: l.StartEvery, Cooldown: l.Breaker.Cooldown, DownCooldown: min(l.Breaker.Cooldown, retrypolicy.DownProbeInterval),
		HoldDead: l.HoldDead, MaxEvents: l.Gather.MaxEvents, MaxGathered: l.Gather.MaxBytes, Quiet: l.Gather.Quiet, MaxWait: l.Gather.MaxWait,
	})
}
