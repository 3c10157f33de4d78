package n8n

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxPeeks bounds each kind of question about single executions in one refresh.
	maxPeeks = 64
	// maxMisses ends the search for hidden executions among the ids that no list has. Those that wait for a worker are the newest.
	maxMisses = 32
	// atOnce is how many of those questions are under way together.
	atOnce = 4
	// leapPeeks ids are tried beyond the executions that n8n has not kept. As those can't all be
	// counted, the refreshes take leapRanges such ranges in turn.
	leapPeeks, leapRanges = 8, 4
)

// ask notes how some executions stand, and returns those that n8n has.
func (m *Mirror) ask(ctx context.Context, ids ...int64) (found []Execution, err error) {
	var group errgroup.Group
	answers := make([]Execution, len(ids))
	for i, id := range ids {
		group.Go(func() error {
			x, err := m.Peek(ctx, strconv.FormatInt(id, 10))
			if err == nil {
				x.Number = id
				answers[i] = x
			} else if !errors.Is(err, ErrNotFound) {
				return err
			}
			return nil
		})
	}
	err = group.Wait()
	for _, x := range answers {
		if x.Number != 0 {
			m.note(x)
			found = append(found, m.rows[x.Number].Execution)
		}
	}
	return found, err
}

// climb finds the executions above the newest that is known, up to one that came after the refresh began.
func (m *Mirror) climb(ctx context.Context, began time.Time) error {
	leaps, next := 0, m.top+1
	if m.leap.Swap(false) {
		leaps = leapPeeks
	}
	for range maxPeeks {
		found, err := m.ask(ctx, next)
		if err != nil || found == nil && leaps == 0 || found != nil && found[0].CreatedAt.After(began) {
			return err
		}
		if next++; found == nil {
			leaps, next = leaps-1, max(next, m.top+1+m.unseen.Load()+m.begun.Load()%leapRanges*leapPeeks)
		}
	}
	m.settled = false
	return nil
}

// fillHoles asks for the ids between the listed ones, newest first.
func (m *Mirror) fillHoles(ctx context.Context) error {
	var holes []int64
	for id := m.top; id > m.probed && len(holes) <= maxPeeks+maxMisses; id-- {
		if known := m.rows[id]; known == nil {
			holes = append(holes, id)
		} else if known.beganBefore(m.horizon) {
			break
		}
	}
	hits, misses := 0, 0
	for ids := range slices.Chunk(holes, atOnce) {
		found, err := m.ask(ctx, ids...)
		if err != nil {
			return err
		}
		if hits, misses = hits+len(found), misses+len(ids)-len(found); misses >= maxMisses {
			break
		}
		if hits > maxPeeks {
			m.settled = false
			return nil
		}
	}
	m.probed = m.top
	return nil
}

// recheck asks after the executions that were under way, and are in neither list now.
// Those that wait are left to whoever cares about them, as there may be thousands.
func (m *Mirror) recheck(ctx context.Context) error {
	var unlisted []*row
	for _, r := range m.rows {
		if r.checked != m.begun.Load() && (r.State == StatusNew || r.State == StatusRunning) {
			unlisted = append(unlisted, r)
		}
	}
	slices.SortFunc(unlisted, func(a, b *row) int { return cmp.Or(cmp.Compare(a.checked, b.checked), cmp.Compare(a.Number, b.Number)) })
	for peeks := 0; peeks < maxPeeks && len(unlisted) > 0; peeks += atOnce {
		var ids []int64
		batch := unlisted[:min(atOnce, len(unlisted))]
		for _, r := range batch {
			ids = append(ids, r.Number)
		}
		found, err := m.ask(ctx, ids...)
		if err != nil {
			return err
		}
		for _, r := range batch {
			if m.rows[r.Number] == r {
				m.rows[r.Number] = &row{Execution: r.gone()}
			}
		}
		// While the queue stands still, the next refresh takes the next ones.
		if unlisted = unlisted[len(batch):]; slices.ContainsFunc(found, func(x Execution) bool { return x.State == StatusNew }) {
			unlisted = slices.DeleteFunc(unlisted, func(r *row) bool { return r.State == StatusNew })
		}
	}
	return nil
}
