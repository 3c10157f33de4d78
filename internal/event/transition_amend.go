package event

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/retrypolicy"
)

// Form is a request with its body: what a person can amend.
type Form struct {
	Request
	Body []byte
}

// Equal compares what can be amended.
func (f Form) Equal(g Form) bool {
	return f.URI == g.URI && bytes.Equal(f.Body, g.Body) && maps.EqualFunc(f.Header, g.Header, slices.Equal)
}

// Original is what amendments have replaced of a request.
type Original struct {
	Request Request
	// Body counts only if BodyReplaced.
	Body         string
	BodyReplaced bool
}

// FormOf returns an event's request as it would be sent.
func FormOf(e *Event) Form { return Form{e.Request, e.Body} }

// AsReceived returns the event with the request that it came with. It is for reading, and is never stored.
func (e *Event) AsReceived() *Event {
	if e == nil || e.Original == nil {
		return e
	}
	first := *e
	if first.Request, first.Original = e.Original.Request, nil; e.Original.BodyReplaced && e.Body != nil {
		first.Body = []byte(e.Original.Body)
	}
	return &first
}

// AmendTo gives an event another request, and leaves its state, its key and its place in line. It needs the event's body.
func AmendTo(e Event, next Form, path idempotency.Digest, d Decision) Transition {
	if !e.State.Allows(Amend) {
		return Transition{Event: &e, Err: ErrIllegal}
	}
	original := Original{Request: e.Request}
	if e.Original != nil {
		original = *e.Original
	}
	if !original.BodyReplaced && !bytes.Equal(e.Body, next.Body) {
		original.Body, original.BodyReplaced = string(e.Body), true
	}
	e.Request, e.Body, e.BodySum, e.Path, e.Original = next.Request, next.Body, bodySum(next.Body), path, &original
	e.Size = e.RequestSize()

	p := &e.Progress
	p.noteDecision(d)
	// A resume would go on with the old request. A dead letter keeps what n8n said of it until it is replayed.
	if p.StartsOver = e.State == Dead; !p.StartsOver {
		p.abandonRun(d.At)
		p.Round, p.RoundAttempts, p.TriageRetries = retrypolicy.Round{Since: d.At}, 0, 0
	}
	t := Update(e).withKey(IgnoreKey)
	if e.State == Pending {
		t.Delay = keepDue(e.Due)
	}
	t.NewRequest = true
	return t
}

// keepDue is the delay that leaves an event due when it was, and so before those that came later.
func keepDue(due time.Time) time.Duration {
	if due.IsZero() {
		return 0
	}
	return time.Until(due).Truncate(time.Millisecond)
}
