package n8n

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"
)

// Search describes the run to find.
type Search struct {
	// Origin is the event, and the first of its attempts that counts. Last is its newest attempt.
	Origin Origin
	Last   int
	// URI and Items recognise the execution of an app trigger. Items may be nil.
	URI   string
	Items func() Items
	// Since is a time before the run began. The newest attempt went out between Sent and Answered.
	Since, Sent, Answered time.Time
}

// Absence is the error of a search that found nothing. It is an ErrNotFound.
type Absence struct {
	// Sure means that n8n's record has no gap, and no execution that could be the event's.
	// SureLater means the same, but for its end: only a later execution shows that the newest id is not missing.
	Sure, SureLater bool
	// Suspect, if set, is an execution that could be, but whose data doesn't tell.
	Suspect *Execution
}

func (Absence) Error() string { return ErrNotFound.Error() }
func (Absence) Unwrap() error { return ErrNotFound }

var errUnsettled = errors.New("n8n has more executions in its queue than have been looked at yet")

// FindRoot returns the newest execution that a request of an event has started.
func (m *Mirror) FindRoot(ctx context.Context, s Search) (Execution, error) {
	m.Expect()
	survey, err := m.Survey(ctx, s.Since)
	if err != nil {
		return Execution{}, err
	}
	window, absence := survey.Window(s.Sent, s.Answered), Absence{Sure: survey.Whole}
	var root Execution
	// One unreadable execution must not hide the others, but it may be the one.
	var unreadable error
	for _, listed := range likeliestFirst(survey, window) {
		x, err := m.Read(ctx, listed)
		switch {
		case errors.Is(err, ErrNotDone), ctx.Err() != nil:
			return Execution{}, cmp.Or(err, ctx.Err())
		case errors.Is(err, ErrNotFound):
			absence.Sure = false
		case err != nil:
			unreadable = err
		case s.Origin.Includes(x.Origin) && x.Origin.Attempt >= s.Last:
			return x, nil
		case s.Origin.Includes(x.Origin) && x.Number > root.Number:
			root = x
		case !x.MayServe(s.URI) || !window.Holds(x):
		case x.AppTrigger() && s.Items != nil && x.Carries(s.Items()):
			m.Attribute(x, Origin{s.Origin.Event, s.Last})
			return x, nil
		case absence.Suspect == nil || x.Unfinished():
			absence = Absence{Suspect: &x}
		}
	}
	switch {
	case unreadable != nil:
		return Execution{}, unreadable
	case !survey.Settled:
		return Execution{}, errUnsettled
	case root.Execution != "":
		return root, nil
	case absence.Sure:
		newest, err := m.Peek(ctx, strconv.FormatInt(survey.Top, 10))
		if err != nil && !errors.Is(err, ErrNotFound) {
			return Execution{}, err
		}
		absence.Sure = newest.CreatedAt.After(window.End())
		absence.SureLater = !absence.Sure
	}
	return Execution{}, absence
}

// likeliestFirst orders the executions that requests have started, so that the data of successes is rarely read.
func likeliestFirst(survey *Survey, window Window) []Execution {
	rank := func(x Execution) (rank int) {
		if !window.Holds(x) {
			rank += 3
		}
		if x.Unfinished() {
			rank++
		} else if !x.Failed() {
			rank += 2
		}
		return rank
	}
	all := slices.DeleteFunc(slices.Clone(survey.Executions), func(x Execution) bool { return x.Mode != ModeWebhook || x.State == StatusGone })
	slices.SortStableFunc(all, func(a, b Execution) int { return rank(a) - rank(b) })
	return all
}

const maxRetryDepth = 50

// Newest returns the execution that tells how a run stands after any resumes, given
// one of the run that has just been seen. It has its details if it has failed.
func (m *Mirror) Newest(ctx context.Context, member Execution) (Execution, error) {
	// An execution that is itself a retry may have siblings that have done its work.
	line := []Execution{member}
	for line[0].RetryOf != "" && len(line) < maxRetryDepth {
		parent, err := m.Peek(ctx, line[0].RetryOf)
		if errors.Is(err, ErrNotFound) {
			break
		}
		if err != nil {
			return Execution{}, err
		}
		line = slices.Insert(line, 0, parent)
	}
	if len(line) == 1 && !member.Failed() {
		return member, nil
	}
	// A retry comes after the end of what it retries.
	survey, err := m.Survey(ctx, m.Ended(line[0]))
	if err != nil {
		return Execution{}, err
	}
	if !survey.Settled {
		return Execution{}, errUnsettled
	}
	newest := tip(survey.Executions, line)
	if newest.State == StatusWaiting {
		if newest, err = m.Peek(ctx, newest.Execution); err != nil {
			return Execution{}, err
		}
	}
	if newest.Failed() {
		return m.Read(ctx, newest)
	}
	return newest, nil
}

// Ended returns a local time that is not after the end of an execution.
func (c *Client) Ended(x Execution) time.Time {
	return c.clock.local(cmp.Or(x.StoppedAt, x.StartedAt, x.CreatedAt, c.clock.earliest(time.Now())))
}

// tip follows the retries of a line of executions, oldest first, whoever started them.
// A success or an unfinished one counts for more than a newer failure.
func tip(newestFirst, line []Execution) (best Execution) {
	all := slices.Concat(line, newestFirst)
	slices.SortStableFunc(all, func(a, b Execution) int { return cmp.Compare(a.Number, b.Number) })
	family := map[string]bool{}
	for _, x := range all {
		inLine := slices.ContainsFunc(line, func(member Execution) bool { return member.Number == x.Number })
		if family[x.Execution] || !inLine && !family[x.RetryOf] {
			continue
		}
		family[x.Execution] = true
		if best.State != StatusSuccess && (!best.Unfinished() || x.State == StatusSuccess) {
			best = x
		}
	}
	return best
}
