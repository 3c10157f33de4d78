package redisstore

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

// packed is values in the form of Lua's struct library. Redis takes one such
// argument much faster than the same values apart.
type packed []byte

// pack starts with texts, the format "s". None may have a zero byte.
func pack(texts ...string) packed {
	p := make(packed, 0, 256)
	for _, text := range texts {
		p = append(append(p, text...), 0)
	}
	return p
}

// digest is the format "c16".
func (p packed) digest(d idempotency.Digest) packed { return append(p, d[:]...) }

// flag is the format "B".
func (p packed) flag(set bool) packed {
	if set {
		return append(p, 1)
	}
	return append(p, 0)
}

// numbers, the format "d", end an argument.
func (p packed) numbers(numbers ...int64) []byte {
	for _, n := range numbers {
		p = binary.LittleEndian.AppendUint64(p, math.Float64bits(float64(n)))
	}
	return p
}

// The places of fields in the result of read_event.
const (
	fieldStatus = iota
	fieldEnvelope
	fieldProgress
	fieldBody
)

// The places of texts in a stored status, which STATUS in prelude.lua describes.
const (
	textState = iota
	textCause
	textToken
	textSlot
	textKeyTag
	textRest
)

type statusRest struct {
	Due, Size, Tries          float64
	Unrouted, Copied, Expired bool
}

func decodeStatus(stored string) (_ event.Status, expired bool, _ error) {
	var rest statusRest
	texts := strings.SplitN(stored, "\x00", textRest+1)
	if _, err := binary.Decode([]byte(texts[len(texts)-1]), binary.LittleEndian, &rest); err != nil || len(texts) <= textRest {
		return event.Status{}, false, event.ErrCorrupt
	}
	status := event.Status{
		State: event.State(texts[textState]), Cause: retrypolicy.Cause(texts[textCause]), Token: texts[textToken],
		Tries: int(rest.Tries), Unrouted: rest.Unrouted, Size: int64(rest.Size),
	}
	if rest.Due != 0 {
		status.Due = time.UnixMicro(int64(rest.Due)).UTC()
	}
	slot, err := base64.RawURLEncoding.DecodeString(texts[textSlot])
	copy(status.Slot[:], slot)
	return status, rest.Expired, err
}

func decodeEvent(id event.ID, fields reply) (job store.Job, err error) {
	e := &event.Event{ID: id}
	if fields[fieldBody] != nil {
		e.Body = []byte(fields.text(fieldBody))
	}
	if e.Status, job.Expired, err = decodeStatus(fields.text(fieldStatus)); err == nil {
		e.Envelope, err = event.DecodeEnvelope(fields.text(fieldEnvelope))
	}
	if err == nil {
		err = json.Unmarshal([]byte(fields.text(fieldProgress)), &e.Progress)
	}
	if err != nil {
		return store.Job{}, fmt.Errorf("event %s: %w", id, err)
	}
	job.Event = e
	return job, nil
}
