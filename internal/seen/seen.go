// Package seen remembers the keys that workflows ask about through hookguard_seen.
package seen

import (
	"context"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker"
)

// Keys answers whether a key has been asked about before.
type Keys struct{ Pool *worker.Pool }

// Sighting is the answer for one key.
type Sighting struct {
	Duplicate bool   `json:"duplicate"`
	FirstSeen string `json:"first_seen"`
}

// Check spends a key for the given time. After an error the caller will try again, so what
// may have landed is taken back, as the caller would mistake it for another's.
func (k Keys) Check(key idempotency.Digest, window time.Duration) (Sighting, error) {
	// A record is the time and a token, which tells this call's own write from another's in the same instant.
	mine := time.Now().UTC().Format("2006-01-02T15:04:05.000Z07:00") + " " + event.NewToken()
	client, record := k.Pool.Client, idempotency.Sum("seen", string(key[:]))
	var stored string
	err := client.Call("", func(ctx context.Context) (err error) {
		stored, err = client.Swap(ctx, store.Swap{Key: record, New: mine, TTL: window, Claim: true})
		return err
	})
	if err != nil {
		client.Log.Error("can't check a key for hookguard_seen", zap.Error(err))
		k.Pool.FollowUp("", func(ctx context.Context) error {
			_, err := client.Swap(ctx, store.Swap{Key: record, Old: mine})
			return err
		})
		return Sighting{}, err
	}
	firstSeen, _, _ := strings.Cut(stored, " ")
	return Sighting{Duplicate: stored != mine, FirstSeen: firstSeen}, nil
}
