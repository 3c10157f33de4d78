package redisstore

import (
	"context"

	"github.com/hookguard/hookguard/internal/store"
)

// sealArgs describe the batch, and then each member, of which only Serial, Expect, Token, Progress and Trace are set.
type sealArgs struct {
	Serial, Expect, Token, Key, KeyTag string
	Size                               int64
	Envelope, Progress, Body, Trace    []byte
}

var sealScript = newScript[sealArgs, none]("groups", "seal")

// Seal implements store.Store.
func (s *Store) Seal(ctx context.Context, l store.Limits, sealing store.Sealing) error {
	e := sealing.Batch
	progress, err := e.EncodeProgress()
	if err != nil {
		return err
	}
	args := []sealArgs{{
		Serial: e.ID.Serial(), Token: e.Token, Key: keyName(e.KeyHash), KeyTag: store.KeyTag(e.Key), Size: e.Size,
		Envelope: e.Envelope.Encode(), Progress: progress, Body: e.Body,
	}}
	for _, c := range sealing.Members {
		encoded, err := c.Encode()
		if err != nil {
			return err
		}
		args = append(args, sealArgs{
			Serial: c.Event.ID.Serial(), Expect: c.Expect, Token: c.Event.Token, Progress: encoded.Progress, Trace: encodeTrace(store.TraceOf(c.Event)),
		})
	}
	_, _, err = sealScript.within(l).change(ctx, s, e.ID.Route(), args...)
	return err
}
