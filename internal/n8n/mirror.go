package n8n

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// clockSlack allows for the clocks of two instances, and of n8n's workers. n8n's own is read from its answers.
	clockSlack = 30 * time.Second

	smallPage, largePage = 100, 250
	// maxPages is five times what n8n keeps by default.
	maxPages  = 200
	trimEvery = time.Minute
)

// Mirror is this process's copy of n8n's recent executions. Whoever asks shares it, so that
// the calls to n8n follow time and not the number of events. It is safe for concurrent use.
//
// No list has an execution that waits for a worker. But ids are consecutive, so the mirror
// asks for those that are missing between the listed ones, and for those above.
type Mirror struct {
	*Client
	details

	// begun counts refreshes. unseen counts the executions above top that must have come and gone, or be queued.
	begun, unseen atomic.Int64
	leap          atomic.Bool
	// topBegan is the local time at which top began, in milliseconds.
	topBegan atomic.Int64

	// lock guards the rest. It is held across calls, and so must be one that a context can give up on.
	lock chan struct{}
	// done is the number of the last refresh that succeeded.
	done int64
	rows map[int64]*row
	// horizon is the time, by n8n's clock, from which rows has every execution that n8n shows, or zero.
	horizon time.Time
	// listed is the newest id that the list of ended executions has had, and top the newest that is known.
	// Up to probed, the ids that rows lacks have been asked for.
	listed, top, probed int64
	settled             bool
	epoch               int
	// cutShort means that maxPages did not reach the horizon.
	cutShort     bool
	savesSuccess bool
	writesFirst  bool
	// wanted is the earliest horizon that was asked for since the last trim.
	wanted, trimmed time.Time
}

type row struct {
	Execution
	// checked is the refresh that last saw it.
	checked int64
}

// NewMirror returns an empty mirror.
func NewMirror(c *Client) *Mirror {
	return &Mirror{Client: c, details: details{client: c}, lock: make(chan struct{}, 1), rows: map[int64]*row{}}
}

// Survey returns the executions since a local time, and all that are running, as n8n has shown them after this call began.
func (m *Mirror) Survey(ctx context.Context, since time.Time) (*Survey, error) {
	before := m.begun.Load()
	select {
	case m.lock <- struct{}{}:
		defer func() { <-m.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.done <= before || !m.covers(m.horizonFor(since)) {
		if err := m.refresh(ctx, since); err != nil {
			return nil, err
		}
	}
	horizon := m.horizonFor(since)
	s := m.survey(horizon)
	m.trim(horizon)
	return s, nil
}

// Expect has the next refresh look further for an execution that n8n should have, and doesn't show.
func (m *Mirror) Expect() { m.leap.Store(true) }

// Forgo notes that a request's execution never showed. It has used up an id all the same.
func (m *Mirror) Forgo(sent time.Time) {
	if sent.UnixMilli() > m.topBegan.Load() {
		m.unseen.Add(1)
	}
}

func (m *Mirror) horizonFor(since time.Time) time.Time {
	return m.clock.earliest(since).Add(-clockSlack)
}

// covers allows for the estimate of n8n's clock, which moves by up to a second.
func (m *Mirror) covers(horizon time.Time) bool {
	return !m.horizon.IsZero() && m.horizon.Sub(horizon) <= 2*time.Second
}

// refresh follows an execution's life, so that one that moves on meanwhile is seen by a later step.
func (m *Mirror) refresh(ctx context.Context, since time.Time) error {
	number, began := m.begun.Add(1), time.Now()
	running, err := m.listRunning(ctx)
	if err != nil {
		return err
	}
	horizon := m.horizonFor(since)
	if err := m.listEnded(ctx, horizon); err != nil {
		return err
	}
	for _, x := range running {
		if known := m.rows[x.Number]; known == nil || known.checked != number {
			m.note(x)
		}
	}
	m.settled = true
	if err := m.climb(ctx, m.clock.latest(began)); err != nil {
		return err
	}
	if err := m.fillHoles(ctx); err != nil {
		return err
	}
	if err := m.recheck(ctx); err != nil {
		return err
	}
	m.done = number
	return nil
}

func (m *Mirror) note(x Execution) {
	if known := m.rows[x.Number]; known != nil {
		x.CreatedAt = cmp.Or(x.CreatedAt, known.CreatedAt)
	}
	m.rows[x.Number] = &row{x, m.begun.Load()}
	m.savesSuccess = m.savesSuccess || x.State == StatusSuccess
	m.writesFirst = m.writesFirst || x.writtenFirst
	if x.Number > m.top {
		m.top = x.Number
		m.unseen.Store(0)
		m.topBegan.Store(m.clock.local(x.Began()).UnixMilli())
	}
}

func (m *Mirror) listRunning(ctx context.Context) (running []Execution, err error) {
	for cursor := ""; len(running) < maxPages*largePage; {
		var page []Execution
		if page, cursor, err = m.listExecutions(ctx, StatusRunning, largePage, cursor); err != nil {
			return nil, err
		}
		if running = append(running, page...); cursor == "" || len(page) == 0 {
			break
		}
	}
	return running, nil
}

// listEnded pages back to what the mirror already has, or to the horizon.
func (m *Mirror) listEnded(ctx context.Context, horizon time.Time) error {
	size, newest, cursor := largePage, int64(0), ""
	if m.covers(horizon) {
		size = smallPage
	}
	for pages := 1; ; pages++ {
		page, next, err := m.listExecutions(ctx, "", size, cursor)
		if err != nil {
			return err
		}
		if pages == 1 && m.isAnotherDatabase(page) {
			m.reset()
		}
		oldest := int64(0)
		for _, x := range page {
			m.note(x)
			newest, oldest = max(newest, x.Number), x.Number
		}
		reached := next == "" || len(page) == 0 || slices.ContainsFunc(page, func(x Execution) bool { return x.beganBefore(horizon) })
		switch {
		case m.covers(horizon) && (next == "" || oldest <= m.listed):
		case reached || pages == maxPages:
			// What is older may have changed unseen.
			maps.DeleteFunc(m.rows, func(id int64, _ *row) bool { return next != "" && id < oldest })
			m.horizon, m.probed, m.cutShort = horizon, 0, !reached
		default:
			cursor = next
			continue
		}
		m.listed = max(m.listed, newest)
		return nil
	}
}

// isAnotherDatabase reports whether ids have started over, going by the newest page.
func (m *Mirror) isAnotherDatabase(page []Execution) bool {
	if last := m.rows[m.listed]; last != nil && !last.Unfinished() && last.State != StatusGone && (len(page) == 0 || page[0].Number < m.listed) {
		return true
	}
	return slices.ContainsFunc(page, func(x Execution) bool {
		known := m.rows[x.Number]
		return known != nil && (known.Workflow != x.Workflow || known.State == StatusSuccess && !known.StartedAt.Equal(x.StartedAt))
	})
}

func (m *Mirror) reset() {
	clear(m.rows)
	m.horizon, m.listed, m.top, m.probed = time.Time{}, 0, 0, 0
	m.epoch, m.writesFirst = m.epoch+1, false
	m.forget()
}

// trim drops the executions that nobody has asked about for a while.
func (m *Mirror) trim(horizon time.Time) {
	if m.wanted.IsZero() || horizon.Before(m.wanted) {
		m.wanted = horizon
	}
	if time.Since(m.trimmed) < trimEvery {
		return
	}
	if m.wanted.After(m.horizon) {
		anchor := m.anchor(m.wanted)
		maps.DeleteFunc(m.rows, func(id int64, _ *row) bool { return id < anchor })
		m.horizon, m.cutShort = m.wanted, m.cutShort && anchor == 0
	}
	m.wanted, m.trimmed = time.Time{}, time.Now()
}

// anchor returns the newest id that surely began before a time, or 0. All lower ones did too.
func (m *Mirror) anchor(horizon time.Time) (anchor int64) {
	for id, r := range m.rows {
		if id > anchor && r.beganBefore(horizon) {
			anchor = id
		}
	}
	return anchor
}
