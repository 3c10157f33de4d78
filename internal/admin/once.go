package admin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// receipt is the record of a bulk request. Without a Result, its Owner is still at work.
type receipt struct {
	Owner  string      `json:"owner"`
	Result *BulkResult `json:"result,omitzero"`
}

const (
	receiptTTL = time.Hour
	// claimTTL is renewed while the work lasts, so that a crash or a failure holds up a repeat no longer than this.
	claimTTL    = 3 * store.Timeout
	receiptPoll = 100 * time.Millisecond
)

// once does the work of equal requests once, and gives each its result.
func once(ctx context.Context, records store.Records, request idempotency.Digest, work func() (BulkResult, error)) (BulkResult, error) {
	mine := receipt{Owner: event.NewToken()}
	claim := mine.encode()
	for {
		stored, err := records.Swap(ctx, store.Swap{Key: request, New: claim, TTL: claimTTL})
		var first receipt
		if err != nil {
			return BulkResult{}, err
		}
		if stored == claim {
			break
		}
		if json.Unmarshal([]byte(stored), &first) == nil && first.Result != nil {
			first.Result.Repeated = true
			return *first.Result, nil
		}
		if !worker.Sleep(ctx, receiptPoll) {
			return BulkResult{}, operator.RefusedError("the same request is still being worked on")
		}
	}
	// Without its record a repeat only counts anew: each event's version keeps it from being acted on twice.
	replaceClaim := func(value string, ttl time.Duration) {
		_, _ = records.Swap(context.WithoutCancel(ctx), store.Swap{Key: request, Old: claim, New: value, TTL: ttl})
	}
	working, done := context.WithCancel(context.Background())
	defer done()
	go func() {
		for worker.Sleep(working, claimTTL/3) {
			replaceClaim(claim, claimTTL)
		}
	}()
	result, err := work()
	if mine.Result = &result; err == nil {
		replaceClaim(mine.encode(), receiptTTL)
	}
	return result, err
}

func (r receipt) encode() string {
	encoded, _ := json.Marshal(r) // it has nothing that could fail
	return string(encoded)
}
