package n8n

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Survey is n8n's executions since some time, without their data.
type Survey struct {
	// Executions are newest first. One that waits may have moved on since it was last listed.
	Executions []Execution
	// Top is the newest id. If Settled, every execution that n8n had before the survey, and still shows, is at or below it.
	Top     int64
	Settled bool
	// Epoch changes whenever the mirror has started over, after which ids can't be compared with earlier ones.
	Epoch int
	// Whole means that no id up to Top is missing, and that n8n saves successes.
	Whole bool
	// CutShort means that there were too many executions to reach back that far.
	CutShort bool

	writesFirst bool
	clock       *clock
}

func (m *Mirror) survey(horizon time.Time) *Survey {
	anchor := m.anchor(horizon)
	s := &Survey{Top: m.top, Epoch: m.epoch, Settled: m.settled, CutShort: m.cutShort && anchor == 0, writesFirst: m.writesFirst, clock: m.clock}
	kept := int64(0)
	for id, r := range m.rows {
		if id > anchor || r.State == StatusRunning {
			s.Executions = append(s.Executions, r.Execution)
		}
		if id > anchor && r.State != StatusGone {
			kept++
		}
	}
	slices.SortFunc(s.Executions, func(a, b Execution) int { return cmp.Compare(b.Number, a.Number) })
	s.Whole = m.settled && m.savesSuccess && kept == m.top-anchor
	return s
}

// Get returns the execution with an id, if the survey has it.
func (s *Survey) Get(id int64) (Execution, bool) {
	i, found := slices.BinarySearchFunc(s.Executions, id, func(x Execution, id int64) int { return cmp.Compare(id, x.Number) })
	if !found {
		return Execution{}, false
	}
	return s.Executions[i], true
}

// WritesFirst reports whether a request's execution surely exists once it is answered. An app trigger may answer by itself, and earlier.
func (s *Survey) WritesFirst(uri string) bool {
	path, _, _ := strings.Cut(uri, "?")
	return s.writesFirst && !strings.HasSuffix(strings.TrimRight(path, "/"), "/webhook")
}

// TopAt returns an id that is not below that of any execution which existed at a local time.
func (s *Survey) TopAt(t time.Time) int64 {
	t = s.clock.latest(t)
	for _, x := range slices.Backward(s.Executions) {
		if x.CreatedAt.After(t) {
			return x.Number - 1
		}
	}
	return s.Top
}

// Window is when a request can have created its execution, by n8n's clock.
type Window struct{ from, to time.Time }

// windowSlack allows for the clocks of instances that are kept in step, and for an n8n that answers before it writes.
const windowSlack = 2 * time.Second

// Window returns that of a request between two local times.
func (s *Survey) Window(sent, answered time.Time) Window {
	return Window{s.clock.earliest(sent).Add(-windowSlack), s.clock.latest(answered).Add(windowSlack)}
}

// Holds reports whether the execution can have been created in the window.
func (w Window) Holds(x Execution) bool { return !x.beganBefore(w.from) && !x.CreatedAt.After(w.to) }

// Wide returns the window for clocks that are not in step, in which to look for an execution that names its event.
func (w Window) Wide() Window { return Window{w.from.Add(-clockSlack), w.to.Add(clockSlack)} }

// End returns the window's last moment.
func (w Window) End() time.Time { return w.to }

// EndedBefore reports whether an execution surely ended before a local time.
func (s *Survey) EndedBefore(x Execution, t time.Time) bool {
	ended := cmp.Or(x.StoppedAt, x.StartedAt)
	return !x.Unfinished() && !ended.IsZero() && ended.Before(s.clock.earliest(t))
}

// BeganBefore reports whether an execution surely began before a local time.
func (s *Survey) BeganBefore(x Execution, t time.Time) bool {
	return x.beganBefore(s.clock.earliest(t))
}

func (x Execution) gone() Execution {
	return Execution{Fault: x.Fault, Number: x.Number, State: StatusGone, Mode: x.Mode, RetryOf: x.RetryOf, CreatedAt: x.CreatedAt, StartedAt: x.StartedAt}
}
