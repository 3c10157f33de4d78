package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hookguard/hookguard/idempotency"
)

// Records keeps small values that belong to no event, each for a limited time.
type Records interface {
	// Load returns "" for a record that doesn't exist.
	Load(ctx context.Context, key idempotency.Digest) (string, error)
	// Swap sets a record to New if it is Old, and returns what it is afterwards.
	// A caller that must know whether it won makes New unique.
	Swap(ctx context.Context, s Swap) (string, error)
}

// Swap is a conditional write of one record. "" stands for no record.
type Swap struct {
	Key      idempotency.Digest
	Old, New string
	TTL      time.Duration
	// Claim marks a record that stands for a caller's key. Like a new event, it is refused by a full
	// Redis and by a file that is being moved. Other records are not, because draining the backlog needs them.
	Claim bool
	// Cumulative is set by the type of that name.
	Cumulative bool
}

// Cumulative is for records that must not start afresh. During a move, one goes on from the file's.
type Cumulative struct{ Records }

// Swap implements Records.
func (c Cumulative) Swap(ctx context.Context, s Swap) (string, error) {
	s.Cumulative = true
	return c.Records.Swap(ctx, s)
}

// Update changes a record that holds JSON, starting over if another writer got
// in first. If change returns false, nothing is written. After a lost reply it
// may run again on its own result, so it must recognise that. A record that
// can't be decoded starts afresh, since it would otherwise block its users for good.
func Update[T any](ctx context.Context, records Records, key idempotency.Digest, ttl time.Duration, change func(*T) bool) (T, error) {
	var zero T
	current, err := records.Load(ctx, key)
	for err == nil {
		var value T
		if json.Unmarshal([]byte(current), &value) != nil {
			value = zero
		}
		if !change(&value) {
			return value, nil
		}
		var encoded []byte
		if encoded, err = json.Marshal(&value); err != nil {
			break
		}
		current, err = records.Swap(ctx, Swap{Key: key, Old: current, New: string(encoded), TTL: ttl})
		if err == nil && current == string(encoded) {
			return value, nil
		}
	}
	return zero, err
}
