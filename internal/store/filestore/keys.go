package filestore

import (
	"encoding/binary"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
)

// keys is the table of a route's unique keys, by their hashes, with their traces, and the indexes of when they expire and of their replies.
type keys struct {
	txn                    *txn
	table, traces          table
	expiry, replies, aging timeline
	replyBytes             *int64
}

// storedKey is stored as the time it expires, or the zero time, and then its holder.
type storedKey struct {
	expires time.Time
	holder  string
}

func decodeKey(stored []byte) (_ storedKey, whole bool) {
	if len(stored) <= stampLen {
		return storedKey{}, false
	}
	return storedKey{expires: unstamp(stored), holder: string(stored[stampLen:])}, true
}

func (key storedKey) serial() string { return key.holder[:min(len(key.holder), event.SerialLen)] }

// damagedHolder stands in for a holder that can't be read. See event.DecodeHolder.
const damagedHolder = "?"

// stored returns a key even if it has expired. Its holder is "" if there is none.
func (k keys) stored(hash string) storedKey {
	stored, whole := k.txn.lookUp(k.table, hash)
	key, readable := decodeKey(stored)
	if stored != nil && (!whole || !readable) {
		return storedKey{holder: damagedHolder}
	}
	return key
}

// find returns the zero value if the key is free.
func (k keys) find(hash idempotency.Digest) storedKey {
	if key := k.stored(string(hash[:])); key.expires.IsZero() || key.expires.After(k.txn.now) {
		return key
	}
	return storedKey{}
}

// hold sets a key. With a zero time it doesn't expire.
func (k keys) hold(hash idempotency.Digest, holder string, expires time.Time) {
	name := string(hash[:])
	k.unindex(name)
	k.txn.put(k.table, name, append(stamp(expires), holder...))
	if !expires.IsZero() {
		k.txn.put(k.expiry.table, timed(expires, name), present)
	}
}

func (k keys) release(hash idempotency.Digest) {
	k.unindex(string(hash[:]))
	k.txn.delete(k.table, string(hash[:]))
}

func (k keys) unindex(name string) {
	if key := k.stored(name); !key.expires.IsZero() {
		k.untrace(name, key)
		k.expiry.remove(key.expires, name)
		if len(key.holder) > store.SmallHolder {
			k.uncountReply(timedName{key.expires, name})
		}
	}
}

// countReply enters a key's reply in the index, unless it is small.
func (k keys) countReply(name string, key storedKey) {
	if len(key.holder) > store.SmallHolder && !key.expires.IsZero() {
		k.txn.put(k.replies.table, timed(key.expires, name), binary.BigEndian.AppendUint64(nil, uint64(len(key.holder))))
		*k.replyBytes += int64(len(key.holder))
	}
}

func (k keys) uncountReply(reply timedName) {
	if size := k.txn.get(k.replies.table, timed(reply.at, reply.name)); len(size) == 8 {
		*k.replyBytes -= int64(binary.BigEndian.Uint64(size))
		k.replies.remove(reply.at, reply.name)
	}
}

// trimReplies drops the oldest replies past the limit, and reports whether more may have to go.
func (k keys) trimReplies(limit int64) bool {
	for range store.MaxTrim {
		if *k.replyBytes <= limit {
			return false
		}
		oldest, ok := k.replies.earliest()
		if !ok {
			return false
		}
		k.uncountReply(oldest)
		if key := k.stored(oldest.name); key.expires.Equal(oldest.at) && len(key.holder) > store.SmallHolder {
			k.txn.put(k.table, oldest.name, append(stamp(key.expires), store.WithoutReply([]byte(key.holder))...))
		}
	}
	return true
}

// maxSweep keeps one sweep from holding up the writes that share its commit.
const maxSweep = 500

// sweep frees the pages of expired keys, and reports whether more may be left.
func (k keys) sweep() bool {
	expired := k.expiry.ready(k.txn.now, maxSweep)
	for _, entry := range expired {
		// A key that was damaged can't say when it expires, and may have been set again since.
		if key := k.stored(entry.name); key.holder == damagedHolder || key.expires.Equal(entry.at) {
			k.release(idempotency.Digest([]byte(entry.name)))
		}
		k.expiry.remove(entry.at, entry.name)
	}
	return len(expired) == maxSweep
}
