package event

import (
	"time"

	"github.com/hookguard/hookguard/retrypolicy"
)

// The transitions here are made by workers that hold the event's lease.

// Retry schedules another attempt.
func (e Event) Retry(delay time.Duration) Transition { return e.take(retry, delay) }

// StartOver gives up on the event's run so far, and has it sent again.
func (e Event) StartOver(now time.Time) Transition {
	e.Progress.abandonRun(now)
	return e.take(retry, 0)
}

// GiveUp passes the event on to triage. One that can't have run frees its key
// at once, or the real event could be taken for a copy of a forged one.
func (e Event) GiveUp(cause retrypolicy.Cause) Transition {
	e.Cause = cause
	t := e.take(giveUp, 0)
	if e.Progress.PossibleRuns == 0 {
		t.Key = ReleaseKey
	}
	return t
}

// Reject ends an event whose sender got the upstream's refusal. Its key stays, so that copies get the same.
func (e Event) Reject() Transition {
	e.Cause = retrypolicy.CauseRejected
	return e.take(reject, Never)
}

// Deliver ends the event, from whatever state, since any other state could run it again.
func (e Event) Deliver() Transition {
	e.Cause = ""
	return e.take(deliver, Never)
}

// GrantRetry gives a failed event one more attempt, however early in its round of attempts it gave up.
func (e Event) GrantRetry(delay time.Duration, roundAttempts int) Transition {
	e.Cause = ""
	e.Progress.TriageRetries++
	e.Progress.Round.Spent = max(e.Progress.Round.Spent, roundAttempts-1)
	return e.take(grantRetry, delay).withKey(ClaimKey)
}

// Die makes a failed event a dead letter, whose alert is due at once.
func (e Event) Die(tried string, now time.Time) Transition {
	e.Progress.noteDeath(tried, now)
	return e.take(die, 0)
}

// Quarantine makes a damaged event a dead letter. One that can't have run frees its key, so that its sender can send it again.
func (e Event) Quarantine(now time.Time) Transition { return e.dieOfDamage(quarantine, now) }

// Rescue is Quarantine for an event out of a damaged file, whose stored state may be long out of date.
func (e Event) Rescue(now time.Time) Transition {
	if e.State == Delivering || e.Damage&(DamagedStatus|DamagedProgress) != 0 {
		e.Progress.PossibleRuns = max(e.Progress.PossibleRuns, 1)
	}
	return e.dieOfDamage(rescue, now)
}

func (e Event) dieOfDamage(by step, now time.Time) Transition {
	e.Cause = CauseCorrupt
	e.Progress.noteDeath("Not sent, as these stored parts were damaged: "+e.Damage.String()+".", now)
	t := e.take(by, 0)
	if e.Progress.PossibleRuns == 0 {
		t.Key = ReleaseKey
	}
	return t
}

func (p *Progress) noteDeath(tried string, now time.Time) {
	p.DiedAt, p.Tried, p.Alerted, p.OnFailureErrors = now, tried, false, 0
}

// DropReport ends an error report whose failure is dealt with under another event.
func (e Event) DropReport(owner ID, why string) Transition {
	e.Cause, e.Progress.ReportOn, e.Progress.Tried = "", owner, "Dropped: "+why+"."
	return e.take(dropReport, Never)
}

// CutOff is the attempt of an instance that died, or lost its lease, before it stored a result.
func CutOff(now time.Time) Attempt {
	return Attempt{At: now, Outcome: retrypolicy.Failed, Error: "the instance that ran this attempt stopped before it stored the result"}
}
