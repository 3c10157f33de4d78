package event

import (
	"net/http"

	"github.com/hookguard/hookguard/idempotency"
)

// Reply is an upstream's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Holder is what a key remembers of the event that holds it. It outlives the event.
type Holder struct {
	Serial      string
	Fingerprint idempotency.Digest
	// Earlier releases store the sender's whole digest in the place of these two, so their Content matches no body.
	Sender, Content Tag

	Delivered bool
	// Running means that the upstream has accepted the event, whose run may yet fail.
	Running bool
	// Reply is nil unless the upstream has given its final answer, and that is kept.
	Reply *Reply
	// Damaged means that the key is taken, but that nobody can tell by what body, or whether that has run.
	Damaged bool
}

// Tag is the first half of a digest.
type Tag [8]byte

// TagOf shortens a digest.
func TagOf(d idempotency.Digest) Tag { return Tag(d[:len(Tag{})]) }

// HasBodyOf reports whether the event is a copy of the holder's, and no conflict. admit_all.lua follows it.
func (h Holder) HasBodyOf(e *Event) bool {
	return h.Fingerprint == e.Fingerprint || h.Content != Tag{} && h.Content == TagOf(e.Content)
}

// Accepted reports whether the upstream has answered the event with a success.
func (h Holder) Accepted() bool { return h.Delivered || h.Running }

// Holder returns what the event's key should remember of it.
func (e *Event) Holder(reply *Reply) Holder {
	if e.Progress.Erased {
		reply = nil // an attempt that lost its lease may report long after
	}
	return Holder{
		Serial: e.ID.Serial(), Fingerprint: e.Fingerprint, Sender: TagOf(e.Sender), Content: TagOf(e.Content),
		Delivered: e.State == Delivered, Running: e.State == Running, Reply: reply,
	}
}

// ReleasedKey reports whether the event has failed without a run, and so let go of its key. Conflicts and error reports keep theirs.
func (e *Event) ReleasedKey() bool {
	return e.State.Failed() && e.Progress.PossibleRuns == 0 && e.Cause != CauseConflict && e.Cause != CauseWorkflowFailed
}

// WithoutReply returns the holder less its reply. A rejection keeps its status, or its copies would be acknowledged.
func (h Holder) WithoutReply() Holder {
	if h.Reply == nil || h.Accepted() {
		h.Reply = nil
	} else {
		h.Reply = &Reply{Status: h.Reply.Status}
	}
	return h
}

// HeaderSize is what a header counts against limits in bytes.
func HeaderSize(h http.Header) (size int) {
	for name, values := range h {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}
