package event

// Task is a kind of work on an event. Each kind has its own schedule and its own
// workers, so that one that hangs holds up no other.
type Task int

// The tasks.
const (
	// AttemptTask delivers a pending event.
	AttemptTask Task = iota
	// TriageTask decides whether a failed event is retried or dies.
	TriageTask
	// AlertTask tells people of a dead letter.
	AlertTask
	// OnFailureTask hands a dead letter to its route's on_failure.
	OnFailureTask
	// Tasks is the number of kinds.
	Tasks
)

// Task returns the work that comes next for an event that has any scheduled.
func (e *Event) Task() Task {
	switch {
	case e.State == Triaging:
		return TriageTask
	case e.State != Dead:
		return AttemptTask
	case e.Progress.Alerted:
		return OnFailureTask
	}
	return AlertTask
}
