package event

import (
	"slices"

	"github.com/hookguard/hookguard/retrypolicy"
)

// The transitions here are people's decisions.

var actionSteps = map[Action]step{Replay: replay, Approve: approve, Discard: discard, Erase: erase}

// Allows reports whether a person may take the action on an event in this state.
func (s State) Allows(action Action) bool {
	if action == Amend {
		return s == Dead || s == Held || s == Pending
	}
	return s.allows(actionSteps[action]) || action == Erase && s.Finished()
}

// Decide applies a person's action, other than an amendment. A replay or an approval starts a fresh round of attempts.
func Decide(e Event, d Decision) Transition {
	if d.Action == Erase {
		return eraseContent(e, d)
	}
	p := &e.Progress
	p.noteDecision(d)
	if d.Action != Replay || !p.NeedsApproval {
		p.Comparison = nil // it quotes another event, and no person needs it any more
	}
	if d.Action == Discard {
		return take(e, discard, Never)
	}
	if e.State == Delivered || d.FromTop || p.StartsOver {
		p.abandonRun(d.At)
	}
	if p.Links.Batch != "" {
		p.FormerBatches = append(slices.Clip(p.FormerBatches), p.Links.Batch)
	}
	e.AttemptCount, p.Links.Batch = 0, ""
	p.Round, p.RoundAttempts, p.TriageRetries, p.Tried = retrypolicy.Round{Since: d.At}, 0, 0, ""
	p.Run.ByPerson = true
	// A dead letter that never had its approval still needs it after a replay.
	p.NeedsApproval = p.NeedsApproval && d.Action != Approve
	return take(e, actionSteps[d.Action], 0).withCause("").withKey(ClaimKey).holdIfUnapproved()
}

// Abandon discards an event whose route is no longer configured, in whatever state it was left.
func Abandon(e Event, d Decision) Transition {
	e.Progress.noteDecision(d)
	e.Progress.Comparison = nil
	return take(e, abandon, Never)
}

// eraseContent leaves what became of the event, and nothing that its sender or its upstream said.
func eraseContent(e Event, d Decision) Transition {
	e.dropRequest()
	p := &e.Progress
	p.noteDecision(d)
	p.Erased, p.Comparison, p.Links.Group, p.Run.Fault, p.Tried, p.Advice = true, nil, "", p.Run.Fault.withoutText(), "", ""
	p.Attempts = slices.Clone(p.Attempts)
	for i := range p.Attempts {
		p.Attempts[i].Error, p.Attempts[i].RequestID = "", ""
	}
	if p.Verdict != nil {
		p.Verdict = new(*p.Verdict)
		p.Verdict.Reason = ""
	}
	t := Reschedule(e, Never).withKey(IgnoreKey)
	if !e.State.Finished() {
		t = take(e, erase, Never)
	}
	t.NewRequest = true
	return t
}

func (e *Event) dropRequest() {
	e.Request, e.SecretFields, e.Body, e.BodySum, e.Size, e.Damage = Request{}, nil, []byte{}, bodySum(nil), 0, 0
	e.Original = nil
}
